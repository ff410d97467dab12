//! sinfo: lists partitions and their nodes.

mod columns;
mod group;
mod json;
mod options;
mod reservations;
mod states;
#[cfg(test)]
mod tests;

use std::cell::LazyCell;
use std::ffi::OsString;
use std::io::{self, Write};
use std::rc::Rc;

use nix::unistd::{self, Gid};
use skerry_model::{ClusterView, Hostlist, NodeView, Partition};

use self::columns::COLUMNS;
use self::group::{Context, Group};
use self::options::{Options, SYNTAX};
use super::display::node::NodeState;
use super::failure::{Failure, Line, Outcome};
use super::json::Subject;
use super::manual::Manual;
use super::table::{Column, Format, Layout, Sort, variable};
use crate::client::{CallError, Client};

pub fn manual() -> Manual {
    SYNTAX
        .manual()
        .reading(["SINFO_FORMAT", "SLURM_TIME_FORMAT"])
        .with_list("Fields", COLUMNS.iter().map(Column::spelling))
}

pub fn main(arguments: &[OsString], out: &mut dyn Write) -> Outcome {
    let options = Options::read(arguments, variable)?;
    if let Some(help) = options.help {
        SYNTAX.write_help(out, help, COLUMNS, states::names())?;
        return Ok(0);
    }
    for operand in &options.operands {
        notice(format!("{} is ignored; -p takes partitions and -n nodes", operand.display()));
    }
    let mut sinfo = Sinfo::new(&options);
    let mut client = Client::new().map_err(failure_of)?;
    options.common.repeat(out, |out| {
        let cluster = client.cluster_for(crate::client::Needs::Both).map_err(failure_of)?;
        options.common.check_clusters(&cluster.name)?;
        for name in options.partitions.iter().flatten() {
            super::partitions::remark(name, &cluster.partitions).print("sinfo");
        }
        let pretend = sinfo.list(out, cluster)?;
        if !pretend.is_empty() {
            out.flush()?;
            notice(format!("the hardware of {pretend} is pretend"));
        }
        Ok(())
    })
}

fn failure_of(error: CallError) -> Failure {
    Failure::of_call(&error, |message| Line::Bare(format!("slurm_load_partitions: {message}")))
}

fn notice(text: String) {
    Line::Cause(text).print("sinfo");
}

/// The names of the caller's groups.
fn own_groups() -> Vec<String> {
    let gids = unistd::getgroups().unwrap_or_default().into_iter().chain([Gid::current()]);
    gids.filter_map(|gid| Some(unistd::Group::from_gid(gid).ok()??.name)).collect()
}

struct Sinfo<'a> {
    options: &'a Options,
    layout: Layout<Group>,
    /// The layout is one of Slurm's, whose names of nodes and partitions are never cut.
    is_built_in: bool,
    sort: Sort<Group>,
    /// Hidden partitions are listed too, and those that are closed to the caller.
    sees_all: bool,
    groups: LazyCell<Vec<String>>,
}

impl<'a> Sinfo<'a> {
    fn new(options: &'a Options) -> Self {
        let for_json = options.common.dialect.map(|_| Format::Names(json::DISTINCTIONS.into()));
        let chosen = for_json.or_else(|| options.common.format.clone());
        let is_built_in = chosen.is_none();
        let format = chosen.unwrap_or_else(|| options.built_in_format());
        let format = format.with_all_spelled_out(COLUMNS, " ");
        let (layout, unknown) = format.parse(COLUMNS);
        for field in unknown {
            let line = match format {
                Format::Codes(_) => {
                    Line::Bare(format!("Invalid node format specification: {field}"))
                }
                Format::Names(_) => {
                    Line::error(format!("Invalid job format specification: {field}"))
                }
            };
            line.print("sinfo");
            Line::suggestion(&field.to_string(), Column::names_in(COLUMNS)).print("sinfo");
        }
        let as_configured = |a: &Group, b: &Group| a.partition.cmp(&b.partition);
        let (sort, unknown) = Sort::parse(options.sort(), COLUMNS, Some(as_configured));
        for code in unknown {
            notice(format!("{code} is ignored; --sort takes the codes that --helpformat lists"));
        }
        let sees_all = options.common.all || unistd::getuid().is_root();
        Self { options, layout, is_built_in, sort, sees_all, groups: LazyCell::new(own_groups) }
    }

    fn shows_partition(&self, partition: &Partition) -> bool {
        let is_open = || {
            let allowed = &partition.allow_groups;
            allowed.is_empty() || self.groups.iter().any(|group| allowed.contains(group))
        };
        match &self.options.partitions {
            Some(named) => named.contains(&partition.name),
            None if self.sees_all => true,
            None => !partition.hidden && is_open(),
        }
    }

    fn shows_node(&self, node: &NodeView) -> bool {
        let (options, state) = (self.options, NodeState::of(node));
        let is_listed = match &options.states {
            Some(states) => states.admits(state),
            None if options.reasons => {
                node.record.drained || node.record.down || !node.record.health.withheld.is_empty()
            }
            None => true,
        };
        options.nodes.as_ref().is_none_or(|named| named.contains(&node.record.name))
            && is_listed
            && !if state.not_responding { options.responding } else { options.dead }
    }

    fn lines(&self, context: &Rc<Context>) -> Vec<Group> {
        let (cluster, options) = (&context.cluster, self.options);
        let line = |partition, nodes| Group { context: context.clone(), partition, nodes };
        let nodes =
            Vec::from_iter(cluster.nodes.iter().enumerate().filter(|(_, n)| self.shows_node(n)));
        let (mut lines, mut without_nodes) = (Vec::new(), Vec::new());
        for (position, partition) in cluster.partitions.iter().enumerate() {
            if self.shows_partition(partition) {
                let members =
                    nodes.iter().filter(|(_, node)| node.partitions.contains(&partition.name));
                let before = lines.len();
                lines.extend(members.map(|&(node, _)| line(position, vec![node])));
                without_nodes.extend((lines.len() == before).then(|| line(position, Vec::new())));
            }
        }
        if !options.each_node {
            let columns = Vec::from_iter(self.layout.columns());
            let is_document = options.common.dialect.is_some();
            lines = group::merge(lines, &columns, options.exact || is_document);
            let by_partition = self.layout.shows("Partition") || self.layout.shows("PartitionName");
            if by_partition && !(options.reasons && is_document) {
                lines.append(&mut without_nodes);
            }
        }
        let place = |line: &Group| (line.nodes.first().copied(), line.partition);
        lines.sort_by_key(place);
        self.sort.apply(lines, |_, _| std::cmp::Ordering::Equal)
    }

    /// Gives those of the listed nodes whose hardware is pretend.
    fn list(&mut self, out: &mut dyn Write, cluster: ClusterView) -> io::Result<Hostlist> {
        let common = &self.options.common;
        if self.options.reservations {
            reservations::list(out, &cluster.reservations, !common.no_header)?;
            return Ok(Hostlist::default());
        }
        let is_named = common.clusters.is_some();
        let context = Rc::new(Context { cluster, is_named, user_names: Default::default() });
        let (cluster, lines) = (&context.cluster, self.lines(&context));
        if let Some(dialect) = common.dialect {
            let partitions =
                cluster.partitions.iter().map(|one| super::json::partition(cluster, one));
            let partitions = Vec::from_iter(partitions);
            let objects =
                lines.iter().map(|line| json::group(line, partitions[line.partition].clone()));
            dialect.write(out, Subject::Sinfo, &cluster.name, objects)?;
        } else {
            if self.is_built_in {
                self.layout.widen("Partition", &lines, 0);
                self.layout.widen("NodeList", &lines, 1);
            }
            common.write_preamble(out, &cluster.name)?;
            if !common.no_header {
                self.layout.write_heading(out)?;
            }
            lines.iter().try_for_each(|line| self.layout.write_row(out, line))?;
        }
        let pretend = lines.iter().flat_map(Group::views).filter(|node| node.pretend);
        Ok(Hostlist::from_iter(pretend.map(|node| &node.record.name)).sorted())
    }
}
