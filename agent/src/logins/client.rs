//! The commands' side of that socket.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use nix::unistd::{getpid, getuid};
use prost::Message;
use skerry_model::{JobId, Uid};
use skerry_proto::dial::RunDir;
use skerry_supervisor::protocol::{Login, LoginAction};

use super::{Answer, Census, PATIENCE, Question};

const MAX_ANSWER_BYTES: u64 = 16 << 20;
const NO_AGENT: &str = "the node's agent is not running";

/// A job that takes a login.
pub struct Tenancy {
    pub job: JobId,
    /// For the login's shell, each as `NAME=VALUE`.
    pub variables: Vec<Vec<u8>>,
}

/// The job that a login of this user would join.
pub fn admit(run_dir: &RunDir, user: Uid) -> Result<Option<Tenancy>> {
    ask_all(run_dir, user, LoginAction::Check, 0)
}

/// Makes the process, and all that it starts, part of one of the user's jobs.
pub fn join(run_dir: &RunDir, user: Uid, pid: i32) -> Result<Option<Tenancy>> {
    ask_all(run_dir, user, LoginAction::Join, pid)
}

/// The job that this process's login has joined.
pub fn recognise(run_dir: &RunDir) -> Result<Option<Tenancy>> {
    ask_all(run_dir, Uid(getuid().as_raw()), LoginAction::Recognise, getpid().as_raw())
}

/// The jobs that the caller may see on this machine, or on one of the nodes that share it.
pub fn census(run_dir: &RunDir, node: Option<&str>) -> Result<Vec<Census>> {
    let login = Login { action: LoginAction::List.into(), pid: 0 };
    let question = Question { uid: getuid().as_raw(), login };
    let named = node.map(|node| run_dir.login_socket(node));
    let mut jobs = Vec::new();
    for socket in run_dir.login_sockets() {
        if named.as_ref().is_none_or(|named| *named == socket) {
            jobs.extend(ask(&socket, question)?.into_iter().flat_map(|answer| answer.jobs));
        }
    }
    Ok(jobs)
}

/// Several agents may share a machine.
fn ask_all(run_dir: &RunDir, user: Uid, action: LoginAction, pid: i32) -> Result<Option<Tenancy>> {
    let question = Question { uid: user.0, login: Login { action: action.into(), pid } };
    let mut outcome = Err(anyhow!(NO_AGENT));
    for socket in run_dir.login_sockets() {
        match ask(&socket, question) {
            Ok(None) => {}
            Ok(Some(Answer { job: 0, .. })) => outcome = Ok(None),
            Ok(Some(Answer { job, variables, .. })) => {
                return Ok(Some(Tenancy { job: JobId(job), variables }));
            }
            Err(problem) => return Err(problem),
        }
    }
    outcome
}

/// None if no agent listens there.
fn ask(socket: &Path, question: Question) -> Result<Option<Answer>> {
    let Ok(mut stream) = UnixStream::connect(socket) else { return Ok(None) };
    let mut bytes = Vec::new();
    let mut converse = || {
        stream.set_read_timeout(Some(2 * PATIENCE))?;
        stream.write_all(&question.encode_to_vec())?;
        stream.shutdown(Shutdown::Write)?;
        (&stream).take(MAX_ANSWER_BYTES).read_to_end(&mut bytes)
    };
    ensure!(converse().is_ok_and(|length| length > 0), "the node's agent does not answer");
    let answer = Answer::decode(&*bytes).context("cannot read the agent's answer")?;
    ensure!(answer.problem.is_empty(), "{}", answer.problem);
    Ok(Some(answer))
}
