//! Which jobs squeue lists.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;

use skerry_model::{Hostlist, IndexSet, JobFilter, JobId, JobRef, JobState, JobView};
use skerry_model::{RefusalCode, TaskSet, Text, Uid};
use skerry_proto::{Wire, v1};

use super::options::{Options, Own};
use crate::client::{CallError, Client};
use crate::slurm::failure::{Failure, Line, Outcome};
use crate::slurm::table::comma_list;
use crate::slurm::values::parse_user;

/// Slurm's states with their codes. Tools ask for any of them, whether or not a job can be in it.
pub const STATES: &[(&str, &str)] = &[
    ("pending", "PD"),
    ("running", "R"),
    ("suspended", "S"),
    ("completed", "CD"),
    ("cancelled", "CA"),
    ("failed", "F"),
    ("timeout", "TO"),
    ("node_fail", "NF"),
    ("preempted", "PR"),
    ("boot_fail", "BF"),
    ("deadline", "DL"),
    ("out_of_memory", "OOM"),
    ("completing", "CG"),
    ("configuring", "CF"),
    ("resizing", "RS"),
    ("resv_del_hold", "RD"),
    ("requeued", "RQ"),
    ("requeue_fed", "RF"),
    ("requeue_hold", "RH"),
    ("revoked", "RV"),
    ("signaling", "SI"),
    ("special_exit", "SE"),
    ("stage_out", "SO"),
    ("stopped", "ST"),
];

fn parse_states(text: &str) -> Outcome<Vec<JobState>> {
    let mut states = Vec::new();
    for given in comma_list(text) {
        let is_it = |(word, code): &&(&str, &str)| {
            word.eq_ignore_ascii_case(given) || code.eq_ignore_ascii_case(given)
        };
        let Some((word, _)) = STATES.iter().find(is_it) else {
            let words = Vec::from_iter(STATES.iter().map(|state| state.0)).join(",");
            return Err(Failure::error(format!("Invalid job state specified: {given}"))
                .and(Line::error(format!("Valid job states include: {words}")))
                .and(Line::Bare(String::new())));
        };
        states.extend(word.parse::<JobState>());
    }
    Ok(states)
}

fn wanted_states(options: &Options) -> Outcome<Vec<JobState>> {
    let mut states = match options.text(Own::States) {
        Some(list) if list.eq_ignore_ascii_case("all") => JobState::ALL.to_vec(),
        Some(list) => parse_states(&list)?,
        None if options.has(Own::Start) && !options.has(Own::Steps) => vec![JobState::Pending],
        None => JobState::ALL.iter().copied().filter(|state| !state.is_finished()).collect(),
    };
    states.retain(|state| state.is_active() || !options.has(Own::Steps));
    Ok(states)
}

/// As in Slurm, an unknown user is reported and does not stop the listing.
fn parse_users(text: &str) -> Vec<Uid> {
    let known = comma_list(text).filter_map(|name| {
        parse_user(name).or_else(|| {
            Line::error(format!("Invalid user: {name}")).print("squeue");
            Line::Bare(String::new()).print("squeue");
            None
        })
    });
    known.collect()
}

/// Splits at the commas that lie outside the brackets of a list of tasks.
pub fn split_ids(text: &str) -> impl Iterator<Item = &str> {
    let mut inside = false;
    let is_separator = move |character: char| {
        inside = (inside || character == '[') && character != ']';
        !inside && character == ','
    };
    text.split(is_separator).map(str::trim).filter(|id| !id.is_empty())
}

/// A step's id, or that of a part of a heterogeneous job, stands for the job.
fn parse_job(text: &str) -> Outcome<JobRef> {
    let job = text.split(['.', '+']).next().unwrap_or_default().parse::<JobRef>();
    let failure = Failure::error(format!("Invalid job id: {text}"));
    match job {
        Ok(job) if job.id.0 > 0 => Ok(job),
        Ok(_) => Err(failure),
        Err(cause) => Err(failure.because(cause)),
    }
}

/// A job, and the name of one of its steps.
fn parse_step(text: &str) -> Outcome<(JobRef, String)> {
    let parts = text.split_once('.').and_then(|(job, step)| Some((job.parse().ok()?, step.into())));
    parts.ok_or_else(|| {
        Failure::error(format!("Invalid job_step id: {text}.??"))
            .because("a step is named as in 7.0 or 7.batch; -j takes a job's id")
    })
}

fn parse_nodes(text: &str, client: &mut Client) -> Outcome<Hostlist> {
    let nodes = text.parse::<Hostlist>().map_err(|cause| {
        Failure::error(format!("'{text}' invalid entry for --nodelist")).because(cause)
    })?;
    let cluster = client.cluster().map_err(super::failure_of)?;
    let mut known = HashMap::new();
    for node in &cluster.nodes {
        known.entry(node.hostname.as_str()).or_insert(&node.record.name);
        known.insert(&node.record.name, &node.record.name);
    }
    let host = nix::unistd::gethostname().unwrap_or_default();
    let host = host.to_str().and_then(|host| host.split('.').next()).unwrap_or_default();
    let named = nodes.names().iter().map(|name| {
        let node = known.get(if name == "localhost" { host } else { name });
        node.copied().ok_or_else(|| Failure::error(format!("Invalid node name {name}")))
    });
    named.collect()
}

pub struct Selection {
    pub filter: JobFilter,
    /// A filter was given that no job can pass. To the controller, an empty list admits them all.
    pub is_hopeless: bool,
    skip_hidden: bool,
    /// For `--notme`.
    left_out: Option<Uid>,
    /// Only a plain listing of one job treats an unknown id as an error.
    needs_known_job: bool,
    /// The arrays of which only some tasks were named.
    tasks: HashMap<JobId, IndexSet>,
    /// Empty is every step.
    pub steps: Vec<(JobRef, String)>,
}

impl Selection {
    pub fn new(options: &Options, client: &mut Client) -> Outcome<Self> {
        let texts = |option| {
            let pieces =
                options.value(option).into_iter().flat_map(|v| v.as_bytes().split(|&b| b == b','));
            pieces.filter(|piece| !piece.is_empty()).map(Text::from).collect()
        };
        let text = |option| options.text(option).unwrap_or_default();
        let words = |option| comma_list(&text(option)).map(String::from).collect();
        let steps = split_ids(&text(Own::Steps)).map(parse_step).collect::<Outcome<Vec<_>>>()?;
        let mut filter = JobFilter {
            jobs: split_ids(&text(Own::Jobs)).map(parse_job).collect::<Outcome<_>>()?,
            users: match options.last_of(&[Own::Me, Own::Users]) {
                Some(Own::Me) => vec![Uid(nix::unistd::getuid().as_raw())],
                _ => parse_users(&text(Own::Users)),
            },
            states: wanted_states(options)?,
            names: texts(Own::Names),
            partitions: words(Own::Partitions),
            accounts: texts(Own::Accounts),
            qos: texts(Own::Qos),
            licenses: words(Own::Licenses),
            reservations: words(Own::Reservation),
            nodes: options
                .text(Own::Nodes)
                .map(|list| parse_nodes(&list, client))
                .transpose()?
                .unwrap_or_default(),
            ignore_case: true,
            ..JobFilter::default()
        };
        let admits_none = [
            (Own::Jobs, filter.jobs.is_empty()),
            (Own::Users, filter.users.is_empty()),
            (Own::States, filter.states.is_empty()),
            (Own::Names, filter.names.is_empty()),
            (Own::Partitions, filter.partitions.is_empty()),
            (Own::Accounts, filter.accounts.is_empty()),
            (Own::Qos, filter.qos.is_empty()),
            (Own::Licenses, filter.licenses.is_empty()),
            (Own::Nodes, filter.nodes.is_empty()),
            (Own::Reservation, filter.reservations.is_empty()),
        ];
        if filter.jobs.is_empty() {
            filter.jobs.extend(steps.iter().map(|(job, _)| job.clone()));
        }
        Ok(Self {
            is_hopeless: admits_none
                .iter()
                .any(|&(list, none)| none && options.value(list).is_some()),
            skip_hidden: !options.common.all
                && filter.jobs.is_empty()
                && filter.partitions.is_empty(),
            left_out: options.has(Own::NotMe).then(|| Uid(nix::unistd::getuid().as_raw())),
            needs_known_job: !options.has(Own::Steps) && !options.has(Own::OnlyState),
            tasks: named_tasks(&filter.jobs),
            filter,
            steps,
        })
    }

    pub fn fetch(&self, client: &mut Client, brief: bool) -> Result<Vec<JobView>, CallError> {
        if self.is_hopeless {
            return client.ping().map(|_| Vec::new());
        }
        let (filter, skip_hidden) = (self.filter.to_wire(), self.skip_hidden);
        let request = v1::ListJobsRequest { filter, skip_hidden, brief };
        match (client.block_on(client.link().list(request)), self.filter.jobs.as_slice()) {
            (Err(CallError::Refused(refusal)), [only])
                if refusal.code == RefusalCode::InvalidJobId =>
            {
                match (self.needs_known_job, &only.tasks) {
                    (false, _) => Ok(Vec::new()),
                    (true, None) => Err(CallError::Refused(refusal)),
                    // An unknown task of a known array is no error.
                    (true, Some(_)) => {
                        let array = JobFilter { jobs: vec![only.id.into()], ..self.filter.clone() };
                        client.jobs(&array, false).map(|_| Vec::new())
                    }
                }
            }
            (listed, _) => listed,
        }
    }

    /// The part of the choice that the controller does not make.
    pub fn wants_owner_of(&self, view: &JobView) -> bool {
        self.left_out != Some(view.job.owner.uid)
    }

    pub fn wants_one_of(&self, partitions: &[String]) -> bool {
        let wanted = &self.filter.partitions;
        wanted.is_empty() || partitions.iter().any(|partition| wanted.contains(partition))
    }

    pub fn names_tasks(&self) -> bool {
        !self.tasks.is_empty()
    }

    /// Those of an array's waiting tasks that were asked for.
    pub fn wanted_tasks(&self, array: JobId, waiting: &TaskSet) -> TaskSet {
        self.tasks.get(&array).map_or_else(|| waiting.clone(), |named| waiting.within(named))
    }
}

fn named_tasks(jobs: &[JobRef]) -> HashMap<JobId, IndexSet> {
    let mut named = HashMap::<_, IndexSet>::new();
    for (id, tasks) in jobs.iter().filter_map(|job| Some((job.id, job.tasks.as_ref()?))) {
        let so_far = named.entry(id).or_default();
        *so_far = so_far.union(tasks);
    }
    for whole in jobs.iter().filter(|job| job.tasks.is_none()) {
        named.remove(&whole.id);
    }
    named
}
