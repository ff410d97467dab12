//! The checks that a request must pass, at submission and after every change.

use std::collections::BTreeSet;

use skerry_config::PartitionLimitCheck;
use skerry_model::limits::{
    MAX_ARGUMENT_BYTES, MAX_NAME_BYTES, MAX_PATH_BYTES, MAX_PER_NODE_COUNT,
};
use skerry_model::{
    Caller, GPU, JobSpec, MemoryRequest, Partition, PartitionState, Reason, Refusal,
};
use skerry_model::{RefusalCode, Resources, Text, TimeLimit, with_suggestion};

use super::defaults::fill_in;
use super::standing::exceeded_limit;
use crate::Scheduler;
use crate::placement::Need;

/// More entries than any real list of resources, licenses or partitions has.
const MAX_LIST_ENTRIES: usize = 256;

const CROSSES_MODELS: &str =
    "no one model of GPU can hold the job, so its nodes may differ in theirs";

pub fn check_length(what: &str, length: usize, limit: usize) -> Result<(), Refusal> {
    if length > limit {
        return Err(RefusalCode::TooLong
            .because(format!("{what} has {length} bytes, and the limit is {limit}")));
    }
    Ok(())
}

pub fn check_list_lengths(lengths: impl IntoIterator<Item = usize>) -> Result<(), Refusal> {
    if lengths.into_iter().any(|length| length > MAX_LIST_ENTRIES) {
        return Err(RefusalCode::InvalidArgument
            .because(format!("a list in the request has more than {MAX_LIST_ENTRIES} entries")));
    }
    Ok(())
}

/// Checks what does not depend on the cluster.
pub fn check_form(spec: &JobSpec) -> Result<(), Refusal> {
    let invalid = |cause: String| Err(RefusalCode::InvalidArgument.because(cause));
    let process = &spec.process;
    let labels = [
        ("the job's name", &spec.name),
        ("the comment", &spec.comment),
        ("the extra text", &spec.extra),
        ("the account", &spec.account),
        ("the QOS", &spec.qos),
        ("the wckey", &spec.wckey),
        ("the GPU binding", &spec.gpu_binding),
        ("the mail address", &spec.mail_user),
        ("the submitting host's name", &process.submit_host),
    ];
    let paths = [
        ("the script's path", &process.command),
        ("the working directory", &process.work_dir),
        ("the submit directory", &process.submit_dir),
        ("the command line", &process.submit_line),
        ("the dependency's text", &process.dependency),
        ("the input path", &process.stdin),
        ("the output path", &process.stdout),
        ("the error path", &process.stderr),
    ];
    let texts = labels
        .map(|text| (text, MAX_NAME_BYTES))
        .into_iter()
        .chain(paths.map(|text| (text, MAX_PATH_BYTES)));
    let arguments =
        process.arguments.iter().map(|argument| (("an argument", argument), MAX_ARGUMENT_BYTES));
    for ((what, text), limit) in texts.chain(arguments) {
        check_length(what, text.len(), limit)?;
        if text.as_bytes().contains(&0) {
            return invalid(format!("{what} holds a NUL byte"));
        }
    }
    let argument_bytes =
        process.arguments.iter().map(Text::len).sum::<usize>() + process.arguments.len();
    check_length("the script's argument list", argument_bytes, MAX_ARGUMENT_BYTES)?;
    if !process.work_dir.as_bytes().starts_with(b"/") {
        return invalid("the working directory is not an absolute path".into());
    }

    let resources = &*spec.resources;
    let propagated = process.propagate.iter().flatten();
    let lists = [
        spec.partitions.len(),
        spec.mail_events.len(),
        resources.gres_per_node.len(),
        resources.licenses.len(),
    ];
    check_list_lengths(lists.into_iter().chain([propagated.map(String::len).sum()]))?;
    check_counts(resources).or_else(invalid)?;
    let too_long = |limit: &TimeLimit| matches!(*limit, TimeLimit::Minutes(minutes) if minutes > TimeLimit::MAX_MINUTES);
    if spec.time_limit.iter().chain(&spec.time_min).any(too_long) {
        return Err(RefusalCode::InvalidTimeLimit
            .because(format!("the limit is {} minutes", TimeLimit::MAX_MINUTES)));
    }
    Ok(())
}

pub fn check_counts(resources: &Resources) -> Result<(), String> {
    let per_node = [
        ("--ntasks-per-node", resources.tasks_per_node),
        ("--ntasks-per-socket", resources.tasks_per_socket),
        ("--ntasks-per-core", resources.tasks_per_core),
        ("--ntasks-per-gpu", resources.tasks_per_gpu),
        ("--cpus-per-task", resources.cpus_per_task),
        ("--cpus-per-gpu", resources.cpus_per_gpu),
        ("--threads-per-core", resources.threads_per_core),
    ];
    match per_node
        .into_iter()
        .find(|(_, count)| count.is_some_and(|count| !(1..=MAX_PER_NODE_COUNT).contains(&count)))
    {
        Some((option, _)) => Err(format!("{option} must be from 1 to {MAX_PER_NODE_COUNT}")),
        None if resources.tasks == Some(0) => Err("--ntasks must be at least 1".into()),
        None => Ok(()),
    }
}

/// Whether this user may submit to the partition now.
pub fn check_access(
    partition: &Partition,
    caller: Caller,
    groups: &[String],
) -> Result<(), Refusal> {
    let Partition { name, allow_groups, .. } = partition;
    if matches!(partition.state, PartitionState::Drain | PartitionState::Inactive) {
        return Err(RefusalCode::PartitionUnavailable
            .because(format!("partition {name} is in state {}", partition.state)));
    }
    if partition.disable_root_jobs && caller.uid.0 == 0 {
        return Err(
            RefusalCode::InvalidUser.because(format!("partition {name} takes no jobs from root"))
        );
    }
    if partition.root_only && !caller.is_admin {
        return Err(RefusalCode::AccessDenied
            .because(format!("partition {name} is for administrators only")));
    }
    if !caller.is_admin
        && !allow_groups.is_empty()
        && !groups.iter().any(|group| allow_groups.contains(group))
    {
        let cause = format!("partition {name} admits only the groups {}", allow_groups.join(", "));
        return Err(RefusalCode::GroupNotPermitted.because(cause));
    }
    Ok(())
}

/// The refusal for a job over a partition's limit.
pub fn limit_refusal(reason: Reason, cause: String) -> Refusal {
    match reason {
        Reason::PartitionTimeLimit => RefusalCode::InvalidTimeLimit.because(cause),
        Reason::InvalidAccount | Reason::AccountNotAllowed => {
            RefusalCode::InvalidAccount.because(cause)
        }
        Reason::InvalidQos | Reason::QosNotAllowed => RefusalCode::InvalidQos.because(cause),
        Reason::PartitionConfig => RefusalCode::PartitionUnavailable.because(cause),
        _ => RefusalCode::InvalidNodeCount.because(cause),
    }
}

fn listing<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let names: BTreeSet<&str> = names.into_iter().collect();
    if names.is_empty() { "none".into() } else { Vec::from_iter(names).join(", ") }
}

impl Scheduler {
    /// Checks that everything the request names exists.
    pub(crate) fn check_names(&self, resources: &Resources) -> Result<(), Refusal> {
        self.cluster.indexes_of(&resources.excluded_nodes)?;
        self.cluster.indexes_of(&resources.required_nodes)?;
        let excluded: BTreeSet<&String> = resources.excluded_nodes.names().iter().collect();
        if let Some(both) =
            resources.required_nodes.names().iter().find(|name| excluded.contains(name))
        {
            return Err(RefusalCode::InvalidNodeName
                .because(format!("{both} is both asked for and excluded")));
        }

        let features =
            || self.cluster.nodes.iter().flat_map(|node| node.features()).map(String::as_str);
        let expressions = [
            (&resources.constraint, RefusalCode::InvalidFeature),
            (&resources.prefer, RefusalCode::InvalidPreference),
        ];
        for (wanted, code) in expressions {
            let mut named = wanted.iter().flat_map(|wanted| wanted.feature_names());
            if let Some(unknown) = named.find(|name| !features().any(|feature| feature == *name)) {
                let known = listing(features());
                let cause = format!("no node has the feature {unknown}; the features are: {known}");
                return Err(code.because(with_suggestion(cause, unknown, features())));
            }
        }

        let types = || self.settings.gres_types.iter().map(String::as_str).chain([GPU]);
        if let Some(unknown) =
            resources.gres_per_node.iter().find(|gres| !types().any(|name| name == gres.name))
        {
            let cause = format!(
                "there is no generic resource {}, only: {}",
                unknown.name,
                listing(types())
            );
            let cause = with_suggestion(cause, &unknown.name, types());
            return Err(RefusalCode::InvalidGres.because(cause));
        }
        let counts_by_gpu = resources.cpus_per_gpu.is_some()
            || matches!(resources.memory, Some(MemoryRequest::PerGpu(_)));
        if counts_by_gpu && !Need::of(resources)?.has_gpus() {
            return Err(RefusalCode::InvalidGres
                .because("it asks for CPUs or memory per GPU, but for no GPU"));
        }

        if resources.gpu_memory.is_some() && !Need::of(resources)?.has_gpus() {
            return Err(RefusalCode::InvalidGres.because("it has --gpu-mem, but asks for no GPU"));
        }

        for wanted in &resources.licenses {
            let same = resources.licenses.iter().filter(|other| other.name == wanted.name);
            let amount = same.map(|other| other.amount()).fold(0, u32::saturating_add);
            let cause = match self.cluster.licenses.iter().find(|pool| pool.name == wanted.name) {
                Some(pool) if amount <= pool.total => continue,
                Some(pool) => {
                    format!("the cluster has only {} of license {}", pool.total, pool.name)
                }
                None => {
                    let known =
                        listing(self.cluster.licenses.iter().map(|pool| pool.name.as_str()));
                    format!("there is no license {}; the licenses are: {known}", wanted.name)
                }
            };
            return Err(RefusalCode::InvalidLicenses.because(cause));
        }
        Ok(())
    }

    /// Fills in the site's defaults, and checks the result against the cluster. May give a warning.
    pub(super) fn complete_request(
        &mut self,
        user: &str,
        spec: &mut JobSpec,
    ) -> Result<Option<String>, Refusal> {
        self.check_names(&spec.resources)?;
        if let Some(first) = spec.partitions.first().and_then(|name| self.cluster.partition(name)) {
            let terms = self.jobs.limits.terms(user, spec, &first.partition.name);
            fill_in(spec, &first.partition, &terms, &self.settings.policy)?;
        }
        self.check_fit(user, spec)
    }

    /// Refuses a job that none of its partitions could ever hold. Gives a warning for one that is
    /// accepted although their limits will keep it waiting.
    fn check_fit(&mut self, user: &str, spec: &JobSpec) -> Result<Option<String>, Refusal> {
        if let Some((least, limit)) =
            spec.time_min.zip(spec.time_limit).filter(|(least, limit)| least > limit)
        {
            return Err(RefusalCode::InvalidTimeMin
                .because(format!("{least} is more than the time limit of {limit}")));
        }
        let partitions = self.cluster.partitions.clone();
        let (mut fits, mut over_limits, mut impossible) = (false, Vec::new(), Vec::new());
        let (mut crosses_models, mut breaches) = (false, Vec::new());
        for part in partitions.iter().filter(|part| spec.partitions.contains(&part.partition.name))
        {
            let track_memory = self.settings.policy.track_memory;
            let (_, shape) =
                self.queue.shape_of(&spec.resources, part, &mut self.cluster, track_memory);
            let demand = shape.demand.clone();
            let terms = self.jobs.limits.terms(user, spec, &part.partition.name);
            let breach = (demand.as_ref().ok())
                .and_then(|demand| self.limit_at_submission(spec, &terms, &part.partition, demand));
            match (exceeded_limit(spec, &part.partition, &terms), demand, breach) {
                (_, _, Some(breach)) if terms.denies => breaches.insert(0, (breach, true)),
                (Some(limit @ (Reason::PartitionNodeLimit, _)), ..) | (Some(limit), Ok(_), _) => {
                    over_limits.push(limit)
                }
                (_, Err(refusal), _) => impossible.push(refusal),
                (None, Ok(_), Some(breach)) => breaches.push((breach, false)),
                (None, Ok(demand), None) => {
                    (fits, crosses_models) = (true, crosses_models || demand.crosses_models)
                }
            }
        }
        let is_enforced = match self.settings.policy.partition_limit_check {
            PartitionLimitCheck::No => false,
            PartitionLimitCheck::Any => !fits && breaches.is_empty(),
            PartitionLimitCheck::All => true,
        };
        let waits = |cause: &dyn std::fmt::Display| {
            Ok(Some(format!("the job will not start until it or the limit is changed: {cause}")))
        };
        match (over_limits.into_iter().next(), breaches.into_iter().next()) {
            (Some((reason, cause)), _) if is_enforced => Err(limit_refusal(reason, cause)),
            _ if fits => Ok(crosses_models.then(|| CROSSES_MODELS.into())),
            (_, Some((breach, true))) => Err(breach.refusal()),
            (_, Some((breach, false))) => waits(&breach),
            (Some((_, cause)), None) => waits(&cause),
            (None, None) => impossible.into_iter().next().map_or(Ok(None), Err),
        }
    }
}
