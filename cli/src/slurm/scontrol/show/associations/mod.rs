//! `scontrol show assoc_mgr`: users, associations and QOS, each limit beside what counts against it.

mod counts;
mod qos;

use std::collections::BTreeMap;

use skerry_model::{Accounts, Association, Consumption, JobFilter, JobState, Limits};
use skerry_model::{Resource, ShareView, Shares, Text};
use skerry_proto::v1::ListSharesRequest;

use crate::client::{Book, CallError, Needs};
use crate::slurm::display::or;
use crate::slurm::failure::{Failure, Outcome};
use crate::slurm::scontrol::keyword::{self, Keyword};
use crate::slurm::scontrol::session::Session;
use crate::slurm::values::parse_user;
use counts::{Columns, Count, Counts, against};

/// Each empty list admits all.
#[derive(Default)]
struct Filter {
    users: Vec<String>,
    accounts: Vec<String>,
    qos: Vec<String>,
    sections: Vec<String>,
}

fn admits(list: &[String], name: &str) -> bool {
    list.is_empty() || list.iter().any(|listed| listed.eq_ignore_ascii_case(name))
}

impl Filter {
    fn parse(words: &[&str]) -> Outcome<Self> {
        let mut filter = Self::default();
        for word in words {
            let lacking = || Failure::bare(format!("No value given for option {word}"));
            let (key, value) = word.split_once('=').ok_or_else(lacking)?;
            let lists = [
                ("u|sers", &mut filter.users),
                ("a|ccounts", &mut filter.accounts),
                ("q|os", &mut filter.qos),
                ("f|lags", &mut filter.sections),
            ];
            let list = lists.into_iter().find(|(known, _)| Keyword(known).accepts(key));
            let unknown =
                || Failure::bare(format!("invalid entity:{word} for keyword:show assoc_mgr"));
            list.ok_or_else(unknown)?.1.extend(value.split(',').map(String::from));
        }
        for flag in &mut filter.sections {
            let known = keyword::find(&[("user|s", ()), ("assoc", ()), ("qos", ())], flag);
            let valid = "valid options are 'Assoc, QOS, and/or Users'";
            *flag = known
                .ok_or_else(|| Failure::bare(format!("invalid flag '{flag}', {valid}")))?
                .0
                .name();
        }
        Ok(filter)
    }
}

/// Slurm's mark for a user whom this machine does not know.
const NO_UID: u32 = u32::MAX - 1;

fn with_uid(user: &str) -> String {
    format!("{user}({})", parse_user(user).map_or(NO_UID, |uid| uid.0))
}

struct Report {
    book: Accounts,
    cluster: String,
    columns: Columns,
    counts: Counts,
    shares: Vec<ShareView>,
    qos_usage: BTreeMap<skerry_model::QosId, skerry_model::QosUsage>,
    one_line: bool,
}

/// The lines of one record.
type Lines = Vec<String>;

impl Report {
    fn load(session: &mut Session) -> Result<Self, CallError> {
        let client = &mut session.client;
        let Book { accounts: book, cluster: name, .. } = client.accounts()?;
        let cluster = client.cluster_for(Needs::Neither)?;
        let states =
            vec![JobState::Pending, JobState::Running, JobState::Suspended, JobState::Completing];
        let jobs = client.jobs(&JobFilter { states, ..JobFilter::default() }, false)?;
        let usage = match client.qos_usage() {
            // `PrivateData` hides it, and the QOS with it.
            Err(CallError::Refused(_)) => Vec::new(),
            usage => usage?,
        };
        Ok(Self {
            counts: Counts::of(&jobs, &book, &cluster),
            columns: Columns::of(&cluster),
            shares: client.shares(&ListSharesRequest::default())?,
            qos_usage: usage.into_iter().map(|it| (it.qos, it)).collect(),
            one_line: session.switches.one_line,
            book,
            cluster: name,
        })
    }

    fn users(&self, filter: &Filter) -> Vec<Lines> {
        let users = self.book.users().filter(|user| admits(&filter.users, &user.name));
        let record = |user: &skerry_model::User| {
            let (name, account, level) =
                (with_uid(&user.name), &user.default_account, user.admin_level);
            vec![format!("UserName={name} DefAccount={account} DefWckey= AdminLevel={level}")]
        };
        users.map(|user| record(user)).collect()
    }

    /// The figures of jobs, of submissions and time, and of resources.
    fn group(&self, limits: &Limits, count: &Count, used: [&Consumption; 2]) -> [String; 5] {
        let [consumed, committed] = used;
        let wall = against(limits.grp_wall, format_args!("{:.2}", consumed.wall / 60.0));
        [
            format!(
                "GrpJobs={} GrpJobsAccrue=N({})",
                against(limits.grp_jobs, count.running),
                count.accruing
            ),
            format!(
                "GrpSubmitJobs={} GrpWall={wall}",
                against(limits.grp_submit_jobs, count.submitted)
            ),
            format!("GrpTRES={}", self.columns.against(&limits.grp_tres, &count.held())),
            format!(
                "GrpTRESMins={}",
                self.columns.against(&limits.grp_tres_mins, &consumed.minutes())
            ),
            format!(
                "GrpTRESRunMins={}",
                self.columns.against(&limits.grp_tres_run_mins, &committed.minutes())
            ),
        ]
    }

    fn lineage(&self, association: &Association) -> String {
        let above = self.book.lineage(association.id).filter(|it| it.parent.is_some());
        let name = |it: &Association| match (&it.user, &it.partition) {
            (Some(user), Some(partition)) => format!("0-{user}/{partition}/"),
            (Some(user), None) => format!("0-{user}/"),
            (None, _) => format!("{}/", it.account),
        };
        above.fold(String::new(), |below, it| name(it) + &below)
    }

    fn association(&self, view: &ShareView, level: u64) -> Lines {
        let ShareView { association: it, standing, consumed, committed, .. } = view;
        let (none, effective) = (Count::default(), self.book.effective(it.id));
        let (count, limits) =
            (self.counts.associations.get(&it.id).unwrap_or(&none), &effective.limits);
        let parent = it
            .parent
            .filter(|_| it.user.is_none())
            .map(|id| format!("{}({id})", view.parent_account));
        let user = it.user.as_ref().and_then(|name| self.book.user(name));
        let is_default = user.is_some_and(|user| user.default_account == it.account);
        let capped = |limit: Option<u32>, used| {
            limit.map(|limit| format!("{limit}({used})")).unwrap_or_default()
        };
        let (user, partition) =
            (or(it.user.as_deref().map(with_uid), ""), or(it.partition.as_ref(), ""));
        let (priority, factor) = (effective.priority.unwrap_or(0), standing.factor.unwrap_or(0.0));
        let billed = consumed.seconds(&Resource::Billing);
        let mut lines = vec![
            format!(
                "ClusterName={} Account={} UserName={user} Partition={partition} Priority={priority} ID={}",
                self.cluster, it.account, it.id
            ),
            format!(
                "SharesRaw/Norm/Level/Factor={}/{:.2}/{level}/{factor:.2}",
                it.shares, standing.shares
            ),
            format!(
                "UsageRaw/Norm/Efctv={billed:.2}/{:.2}/{:.2}",
                standing.usage, standing.effective_usage
            ),
            format!(
                "ParentAccount={} Lineage=/{} DefAssoc={}",
                or(parent, ""),
                self.lineage(it),
                if is_default { "Yes" } else { "No" }
            ),
        ];
        lines.extend(self.group(limits, count, [consumed, committed]));
        let (jobs, submitted) = (
            capped(limits.max_jobs, count.running),
            capped(limits.max_submit_jobs, count.submitted),
        );
        lines.push(format!(
            "MaxJobs={jobs} MaxJobsAccrue= MaxSubmitJobs={submitted} MaxWallPJ={}",
            or(limits.max_wall, "")
        ));
        lines.extend(per_job(limits));
        lines.extend(["MinPrioThresh=".into(), "Comment=(null)".into()]);
        lines
    }

    fn associations(&self, filter: &Filter) -> Vec<Lines> {
        let mut levels = BTreeMap::<_, u64>::new();
        for ShareView { association, .. } in &self.shares {
            if let Shares::Count(count) = association.shares {
                *levels.entry(association.parent).or_default() += u64::from(count);
            }
        }
        let is_wanted = |ShareView { association: it, .. }: &&ShareView| {
            admits(&filter.accounts, &it.account)
                && it.user.iter().all(|user| admits(&filter.users, user))
        };
        let level = |view: &ShareView| levels.get(&view.association.parent).copied().unwrap_or(0);
        self.shares
            .iter()
            .filter(is_wanted)
            .map(|view| self.association(view, level(view)))
            .collect()
    }
}

fn per_job(limits: &Limits) -> [String; 3] {
    [
        format!("MaxTRESPJ={}", limits.max_tres.plain()),
        format!("MaxTRESPN={}", limits.max_tres_per_node.plain()),
        format!("MaxTRESMinsPJ={}", limits.max_tres_mins.plain()),
    ]
}

pub fn show(session: &mut Session, words: &[&str]) -> Outcome<()> {
    let filter = Filter::parse(words)?;
    let report =
        Report::load(session).map_err(|it| session.failed("slurm_load_assoc_mgr_info", &it))?;
    let (gap, joint) = if report.one_line { ("", " ") } else { ("\n", "\n    ") };
    writeln!(session.out, "Current Association Manager state")?;
    for (flag, heading, plural, records) in [
        ("users", "User", "users", report.users(&filter)),
        ("assoc", "Association", "associations", report.associations(&filter)),
        ("qos", "QOS", "QOS", report.all_qos(&filter)),
    ] {
        if !admits(&filter.sections, flag) {
            continue;
        }
        match records.is_empty() {
            true => writeln!(session.out, "{gap}No {plural} currently cached in Slurm.{gap}")?,
            false => writeln!(session.out, "{gap}{heading} Records{gap}")?,
        }
        for lines in records {
            let lines = Vec::from_iter(lines.into_iter().map(|line| Text::from(line).to_string()));
            writeln!(session.out, "{}", lines.join(joint))?;
        }
    }
    Ok(())
}
