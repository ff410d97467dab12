//! `show`: which rows are listed, and in which columns.

mod fields;
mod json;

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::sync::Arc;

use skerry_model::{Accounts, Association, ClusterView, Resource};

use super::clause::{self, Clause};
use super::complaint;
use super::selection::{Key, Selection};
use super::session::{Session, Switches};
use super::verbs::Entity;
use crate::client::{Book, Client};
use crate::slurm::failure::{Failure, Outcome};
use crate::slurm::fields::{Column, Table};
use fields::{Context, Row};

const ASSOCIATION: &str = "Cluster,Account,User,Partition";
const ASSOCIATION_LIMITS: &str = "Share,Priority,GrpJobs,GrpTRES,GrpSubmit,GrpWall,GrpTRESMins,\
    MaxJobs,MaxTRES,MaxTRESPerNode,MaxSubmit,MaxWall,MaxTRESMins,QOS,DefaultQOS,GrpTRESRunMins";
const ACCOUNT: &str = "Account,Description,Organization";
const ACCOUNTS_ASSOCIATIONS: &str = "Cluster,ParentName,User,Share,Priority,GrpJobs,GrpNodes,\
    GrpCPUs,GrpMem,GrpSubmit,GrpWall,GrpCPUMins,MaxJobs,MaxNodes,MaxCPUs,MaxSubmit,MaxWall,\
    MaxCPUMins,QOS,DefaultQOS";
const USER: &str = "User,DefaultAccount,AdminLevel";
const USERS_ASSOCIATIONS: &str = "Cluster,Account,Partition,Share,Priority,MaxJobs,MaxNodes,\
    MaxCPUs,MaxSubmit,MaxWall,MaxCPUMins,QOS,DefaultQOS";
const CLUSTER: &str = "Cluster,ControlHost,ControlPort,RPC";
const CLUSTER_LIMITS: &str =
    "Share,GrpJobs,GrpTRES,GrpSubmit,MaxJobs,MaxTRES,MaxSubmit,MaxWall,QOS,DefaultQOS";
const QOS: &str = "Name,Priority,GraceTime,Preempt,PreemptExemptTime,PreemptMode,Flags%40,\
    UsageThreshold,UsageFactor,GrpTRES,GrpTRESMins,GrpTRESRunMins,GrpJobs,GrpSubmit,GrpWall,\
    MaxTRES,MaxTRESPerNode,MaxTRESMins,MaxWall,MaxTRESPU,MaxJobsPU,MaxSubmitPU,MaxTRESPA,\
    MaxTRESRunMinsPA,MaxTRESRunMinsPU,MaxJobsPA,MaxSubmitPA,MinTRES";
const TRES: &str = "Type,Name%15,ID";
/// Slurm's width for an account's name when it is set in.
const TREE_WIDTH: i16 = -20;

/// The bare words that say how to show.
#[derive(Clone, Copy, Default)]
pub struct Manner {
    with_associations: bool,
    with_coordinators: bool,
    with_sub_accounts: bool,
    is_tree: bool,
    only_defaults: bool,
    without_limits: bool,
    without_parent: bool,
    without_inherited: bool,
    has_raw_qos: bool,
}

type Switch = fn(&mut Manner);

const MANNERS: &[(&str, Switch)] = &[
    ("WithA|ssociations", |it| it.with_associations = true),
    ("WithC|oordinators", |it| it.with_coordinators = true),
    ("WithS|ubAccounts", |it| it.with_sub_accounts = true),
    ("WithR|awQOSLevel", |it| it.has_raw_qos = true),
    ("Tree", |it| it.is_tree = true),
    ("OnlyD|efaults", |it| it.only_defaults = true),
    ("WOL|imits", |it| it.without_limits = true),
    ("WOPL|imits", |it| it.without_inherited = true),
    ("WOPI|nfo", |it| (it.without_parent, it.without_inherited) = (true, true)),
];

pub struct Listing {
    entity: Entity,
    manner: Manner,
    selection: Selection,
    table: Table<fields::Content>,
    /// With the name of the list, if it is wanted as JSON or YAML.
    document: Option<(crate::slurm::json::Dialect, &'static str)>,
}

impl Listing {
    pub fn read(entity: Entity, words: &[String], switches: Switches) -> Outcome<Self> {
        let (clauses, settings) = clause::split(words);
        let mut manner =
            Manner { with_associations: switches.with_associations, ..Manner::default() };
        let (mut formats, mut conditions) = (Vec::new(), Vec::<Clause>::new());
        for clause in clauses.into_iter().chain(settings) {
            match MANNERS.iter().find(|(name, _)| clause.is_bare(name)) {
                Some((_, switch)) => switch(&mut manner),
                None if clause.is_bare("WithD|eleted") => {
                    return Err(complaint(
                        "WithDeleted is not supported: what is deleted is not kept",
                    ));
                }
                None if clause.is("F|ormat") => formats.push(clause.value),
                None => conditions.push(clause),
            }
        }
        let mut selection = Selection::read(entity, &conditions)?;
        selection.with_sub_accounts = manner.with_sub_accounts;
        formats.retain(|format| !format.is_empty());
        let format =
            if formats.is_empty() { default_format(entity, manner) } else { formats.join(",") };
        let mut columns = Column::read_all(&fields::FIELDS, &format)
            .map_err(|field| Failure::bare(format!("Unknown field '{field}'")))?;
        for column in
            columns.iter_mut().filter(|it| manner.is_tree && it.field.heading == "Account")
        {
            column.width =
                if column.width == column.field.width { TREE_WIDTH } else { column.width };
        }
        let no_json =
            || complaint("--json is only for accounts, associations, qos, tres and users");
        Ok(Self {
            document: (switches.dialect)
                .map(|dialect| json::key(entity).map(|key| (dialect, key)).ok_or_else(no_json))
                .transpose()?,
            entity,
            manner,
            selection,
            table: Table::new(columns, switches.style, switches.has_heading),
        })
    }

    /// `controller` and `resources` are needed only for the cluster, for TRES and for JSON.
    pub fn write(
        &self,
        out: &mut dyn Write,
        book: &Book,
        controller: (&str, &str),
        resources: &BTreeSet<Resource>,
    ) -> Outcome<()> {
        let Self { manner, selection, .. } = self;
        let (accounts, cluster) = (&book.accounts, book.cluster.as_str());
        let context =
            Context { book: accounts, cluster, controller, manner: *manner, entity: self.entity };
        let mut picked = selection.associations(accounts, cluster);
        picked.retain(|it| !manner.only_defaults || is_default(accounts, it));
        let rows: Vec<Row> = match self.entity {
            Entity::Association => {
                let shown = BTreeSet::from_iter(picked.iter().map(|it| it.id));
                let row = |it: &Arc<Association>| {
                    let above =
                        accounts.lineage(it.id).skip(1).take_while(|it| shown.contains(&it.id));
                    Row {
                        indent: if manner.is_tree { above.count() } else { 0 },
                        ..context.row_of(it)
                    }
                };
                picked.iter().map(row).collect()
            }
            Entity::Account => {
                let listed =
                    accounts.accounts().filter(|it| selection.admits_account(accounts, it));
                let rows =
                    listed.map(|it| (&it.name, Row { account: Some(it.clone()), ..context.row() }));
                self.with_associations(rows, &picked, |it| Some(&it.account))
            }
            Entity::User => {
                let listed = accounts.users().filter(|user| selection.admits_user(user));
                let rows =
                    listed.map(|it| (&it.name, Row { user: Some(it.clone()), ..context.row() }));
                self.with_associations(rows, &picked, |it| it.user.as_ref())
            }
            Entity::Cluster => picked.iter().take(1).map(|root| context.row_of(root)).collect(),
            Entity::Qos => {
                let row = |qos| Row { qos: Some(qos), ..context.row() };
                selection.qos(accounts).into_iter().map(row).collect()
            }
            _ => (resources.iter())
                .map(|it| Some(fields::resource_words(it, resources)))
                .map(|resource| Row { resource, ..context.row() })
                .filter(|row| self.admits_resource(row))
                .collect(),
        };
        if let Some((dialect, key)) = self.document {
            let items = json::Document { context: &context, resources }.items(&rows);
            return Ok(dialect.write_object(out, key, cluster, items)?);
        }
        self.table.write_heading(out)?;
        Ok(rows
            .iter()
            .try_for_each(|row| self.table.write_row(out, |content| content.text(row)))?)
    }

    fn admits_resource(&self, row: &Row) -> bool {
        let keyed = [Key::Type, Key::Name, Key::Id].into_iter().zip(row.resource.iter().flatten());
        keyed.into_iter().all(|(key, value)| self.selection.admits(key, value))
    }

    /// With `withassoc`, as in Slurm, conditions on associations leave out those and not their holders.
    fn with_associations<'a>(
        &self,
        holders: impl Iterator<Item = (&'a String, Row<'a>)>,
        picked: &[Arc<Association>],
        holder_of: fn(&Association) -> Option<&String>,
    ) -> Vec<Row<'a>> {
        let mut held = BTreeMap::<_, Vec<_>>::new();
        picked.iter().for_each(|it| held.entry(holder_of(it)).or_default().push(it));
        let is_narrowed = self.selection.narrows_associations_of(self.entity);
        let rows_of = |(name, row): (&String, Row<'a>)| match held.get(&Some(name)) {
            Some(own) if self.manner.with_associations => {
                own.iter().map(|it| row.context.row_of(it)).collect()
            }
            None if is_narrowed && !self.manner.with_associations => Vec::new(),
            _ => vec![row],
        };
        holders.flat_map(rows_of).collect()
    }
}

fn is_default(book: &Accounts, association: &Association) -> bool {
    let user = association.user.as_deref().and_then(|name| book.user(name));
    user.is_some_and(|user| user.default_account == association.account)
}

fn default_format(entity: Entity, manner: Manner) -> String {
    let (own, more, has_more) = match entity {
        Entity::Account => (ACCOUNT, ACCOUNTS_ASSOCIATIONS, manner.with_associations),
        Entity::User => (USER, USERS_ASSOCIATIONS, manner.with_associations),
        Entity::Association => {
            (ASSOCIATION, ASSOCIATION_LIMITS, !manner.without_limits && !manner.without_inherited)
        }
        Entity::Cluster => (CLUSTER, CLUSTER_LIMITS, !manner.without_limits),
        Entity::Qos => (QOS, "", false),
        _ => (TRES, "", false),
    };
    let coordinators = if manner.with_coordinators { "Coordinators" } else { "" };
    [own, if has_more { more } else { "" }, coordinators].join(",")
}

/// All that a limit can be set on in this cluster.
pub fn resources(cluster: &ClusterView) -> BTreeSet<Resource> {
    use Resource::{Billing, Cpu, Gpu, Memory, Node};
    let mut all = BTreeSet::from([Cpu, Memory, Node, Billing, Gpu]);
    for node in &cluster.nodes {
        all.extend(
            node.gpus.iter().map(|it| Resource::gres(skerry_model::GPU, it.kind.as_deref())),
        );
        for gres in &node.gres {
            all.extend([None, gres.kind.as_deref()].map(|kind| Resource::gres(&gres.name, kind)));
        }
    }
    all.extend(cluster.licenses.iter().map(|license| Resource::license(&license.name)));
    all
}

pub fn run(session: &mut Session, entity: Entity, words: &[String]) -> Outcome<()> {
    if entity == Entity::Coordinator {
        return Err(complaint("`show account withcoord` lists the coordinators."));
    }
    let listing = Listing::read(entity, words, session.switches)?;
    let (mut settings, mut known) = (Vec::new(), BTreeSet::new());
    match entity {
        Entity::Cluster | Entity::Configuration => {
            settings = session.call(Client::settings)?.settings
        }
        Entity::Tres => known = resources(&session.call(Client::cluster)?),
        // They only give the ids, and `PrivateData=nodes` may keep them back.
        Entity::Association | Entity::Qos if session.switches.dialect.is_some() => {
            known.extend(session.call(Client::cluster).iter().flat_map(resources))
        }
        _ => {}
    }
    if entity == Entity::Configuration {
        let is_ours = |key: &str| {
            ["Account", "ClusterName", "PrivateData", "Purge"].iter().any(|it| key.starts_with(it))
        };
        for setting in settings.iter().filter(|setting| is_ours(&setting.key)) {
            writeln!(
                session.out,
                "{:22} = {}",
                setting.key,
                crate::slurm::display::escaped(&setting.value)
            )?;
        }
        return Ok(());
    }
    let value =
        |key: &str| settings.iter().find(|it| it.key == key).map_or("", |it| it.value.as_str());
    // The host reads as `name` or as `name(address)`.
    let host =
        value("SlurmctldHost[0]").trim_end_matches(')').rsplit('(').next().unwrap_or_default();
    let book = session.book()?;
    listing.write(session.out, &book, (host, value("SlurmctldPort")), &known)
}
