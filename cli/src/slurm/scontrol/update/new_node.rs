//! `scontrol create NodeName=…`.

use std::ffi::OsString;

use skerry_model::{GpuSet, Hostlist, Megabytes, ParseError, RefusalCode};
use skerry_topology::{Gpu, Machine, Wiring};

use super::joined_settings;
use super::setting::Reader::Plain;
use super::setting::{self, Keys, Problem, Setting, refuse, set};
use crate::client::CallError;
use crate::slurm::failure::{Failure, Line, Outcome};
use crate::slurm::scontrol::session::Session;
use crate::slurm::values::parse_gres_list;

#[derive(Default)]
pub struct Request {
    names: Option<Hostlist>,
    state: Option<String>,
    cpus: Option<u32>,
    sockets: Option<u32>,
    cores: Option<u32>,
    threads: Option<u32>,
    memory: Option<Megabytes>,
    gpus: Vec<Gpu>,
}

/// Only what an agent would report, since its report takes their place.
pub const KEYS: Keys<Request> = &[
    (
        "Nod|eName",
        Plain(|r, s| {
            set(&mut r.names, s.value.parse().map_err(refuse(RefusalCode::InvalidNodeName))?)
        }),
    ),
    ("State", Plain(|r, s| set(&mut r.state, s.value.to_uppercase()))),
    ("CPUs", Plain(|r, s| set(&mut r.cpus, s.number()?))),
    ("Sockets", Plain(|r, s| set(&mut r.sockets, s.number()?))),
    ("SocketsPerBoard", Plain(|r, s| set(&mut r.sockets, s.number()?))),
    ("CoresPerSocket", Plain(|r, s| set(&mut r.cores, s.number()?))),
    ("ThreadsPerCore", Plain(|r, s| set(&mut r.threads, s.number()?))),
    ("RealMemory", Plain(|r, s| set(&mut r.memory, s.megabytes()?))),
    ("Gres", Plain(gpus)),
];

fn gpus(request: &mut Request, setting: &Setting) -> Result<(), Problem> {
    for gres in parse_gres_list(&setting.value)? {
        let room = GpuSet::CAPACITY as usize - request.gpus.len();
        let count = usize::try_from(gres.amount()).ok().filter(|&it| it <= room && gres.is_gpu());
        let problem =
            || ParseError::new(&setting.value, format!("is not up to {} GPUs", GpuSet::CAPACITY));
        request
            .gpus
            .extend(vec![Gpu { kind: gres.kind, ..Gpu::default() }; count.ok_or_else(problem)?]);
    }
    Ok(())
}

fn not_created(error: &CallError) -> Failure {
    Failure::of_call(error, |message| Line::Bare(format!("Error creating node(s): {message}")))
}

impl Request {
    fn machine(self) -> Machine {
        let (sockets, threads) = (self.sockets.unwrap_or(1), self.threads.unwrap_or(1));
        let implied = self.cpus.and_then(|cpus| cpus.checked_div(sockets.saturating_mul(threads)));
        let (cores, memory) =
            (self.cores.or(implied).unwrap_or(1), self.memory.unwrap_or(Megabytes(1)));
        let wiring = Wiring::flat(self.gpus.len() as u32);
        Machine { gpus: self.gpus, wiring, ..Machine::plain(sockets, cores, threads, memory) }
    }
}

pub fn create(session: &mut Session, words: &[OsString]) -> Outcome<()> {
    let refused = |refusal| not_created(&CallError::Refused(refusal));
    let unknown =
        |message| Failure::error(message).because("a created node has only its sizes and GPUs");
    let mut request = setting::read(KEYS, &joined_settings(words)?, refused, unknown)?;
    if !matches!(request.state.as_deref(), Some("FUTURE" | "CLOUD")) {
        let detail = "Only State=FUTURE and State=CLOUD allowed for nodes created by scontrol";
        return Err(refused(RefusalCode::InvalidNodeState.because("").with_detail(detail)));
    }
    let nameless = || refused(RefusalCode::InvalidNodeName.because("no node is named"));
    let names = request.names.take().filter(|names| !names.is_empty()).ok_or_else(nameless)?;
    session.client.create_nodes(&names, &request.machine()).map_err(|error| {
        session.hushed(match error {
            CallError::Refused(refusal) if refusal.code == RefusalCode::NodeTableFull => {
                let detail = format!("{} ({names})", refusal.code);
                refused(refusal.with_detail(detail))
            }
            error => not_created(&error),
        })
    })
}
