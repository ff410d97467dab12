//! Which jobs a watcher of the queue has asked for.

use std::fmt::Write;

use skerry_model::{Job, JobFilter, RefusalCode};
use skerry_proto::{Wire, v1};
use tonic::Status;

use super::ranking::Ranked;
use crate::rpc::refuse;

const DEFAULT_LIMIT: u32 = 1000;
const MAX_LIMIT: u32 = 10_000;
const MAX_WORDS: usize = 16;

pub struct Selection {
    /// None picks every job.
    filter: Option<JobFilter>,
    words: Vec<String>,
    pub limit: usize,
    pub with_nodes: bool,
}

impl Selection {
    pub fn of(request: v1::WatchQueueRequest) -> Result<Self, Status> {
        let filter = JobFilter::from_wire(request.filter)?;
        let problem = if !filter.jobs.is_empty() {
            "the filter names jobs, which WatchJobs follows".into()
        } else if request.search.len() > MAX_WORDS {
            format!("a search has at most {MAX_WORDS} words")
        } else if request.limit > MAX_LIMIT {
            format!("the limit is at most {MAX_LIMIT}")
        } else {
            return Ok(Self {
                filter: Some(filter).filter(|filter| *filter != JobFilter::default()),
                words: request.search.iter().map(|word| word.to_lowercase()).collect(),
                limit: if request.limit == 0 { DEFAULT_LIMIT } else { request.limit } as usize,
                with_nodes: request.with_nodes,
            });
        };
        Err(refuse(RefusalCode::InvalidArgument.because(problem)))
    }

    pub fn picks(&self, ranked: &Ranked) -> bool {
        self.filter.as_ref().is_none_or(|filter| filter.admits(&ranked.job))
            && self.words.iter().all(|word| describes(word, ranked))
    }
}

fn describes(word: &str, Ranked { job, reason, .. }: &Ranked) -> bool {
    let nodes = job.run.iter().flat_map(|run| &run.shares).map(|share| share.node.as_str());
    let names = [&job.owner.user, job.state.word(), reason.word()].into_iter();
    let names = names.chain(job.partitions().iter().map(String::as_str)).chain(nodes);
    let mut texts =
        names.map(str::as_bytes).chain([&job.spec.name, &job.spec.account].map(|it| it.as_bytes()));
    starts_id(word, job) || texts.any(|text| contains(text, word))
}

fn starts_id(word: &str, job: &Job) -> bool {
    if !word.starts_with(|first: char| first.is_ascii_digit()) {
        return false;
    }
    let mut id = job.submitted_id().min(job.leader()).to_string();
    match (job.task(), job.component) {
        (Some(task), _) => write!(id, "_{task}").ok(),
        (_, Some(part)) => write!(id, "+{}", part.offset).ok(),
        _ => None,
    };
    id.starts_with(word)
}

/// The word is in lower case.
fn contains(text: &[u8], word: &str) -> bool {
    if word.is_empty() || !text.is_ascii() {
        return String::from_utf8_lossy(text).to_lowercase().contains(word);
    }
    text.windows(word.len()).any(|part| part.eq_ignore_ascii_case(word.as_bytes()))
}
