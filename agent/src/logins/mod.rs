//! The agent's socket for SSH logins, on which `skerry pam` asks for a user's job and has a login
//! join it. `scontrol listpids` asks here too. It works without the controller.

mod client;

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use prost::Message;
use skerry_model::Uid;
use skerry_proto::OpenCalls;
pub use skerry_supervisor::protocol::Census;
use skerry_supervisor::protocol::{Login, LoginAction};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream, unix::UCred};
use tokio::time::{sleep, timeout};

pub use self::client::{Tenancy, admit, census, join, recognise};
use crate::environment;
use crate::jobs::{Directory, Tenant, Terms, read_answer};

/// For each question, and each job that is asked.
const PATIENCE: Duration = Duration::from_secs(5);
const MAX_QUESTIONS_PER_USER: u32 = 256;
const MAX_QUESTION_BYTES: u64 = 64;

/// All that a connection says. Only root may ask about another user or process.
#[derive(Clone, Copy, Message)]
struct Question {
    #[prost(uint32, tag = "1")]
    uid: u32,
    #[prost(message, required, tag = "2")]
    login: Login,
}

/// All that comes back.
#[derive(Message)]
struct Answer {
    /// Zero if the user has no such job here.
    #[prost(uint32, required, tag = "1")]
    job: u32,
    /// Each as `NAME=VALUE`.
    #[prost(bytes, repeated, tag = "2")]
    variables: Vec<Vec<u8>>,
    #[prost(string, tag = "3")]
    problem: String,
    #[prost(message, repeated, tag = "4")]
    jobs: Vec<Census>,
}

impl Answer {
    fn failed(problem: String) -> Self {
        Self { problem, ..Self::default() }
    }
}

pub(crate) async fn serve(socket: UnixListener, jobs: Directory) -> Infallible {
    let questions = OpenCalls::at_most(MAX_QUESTIONS_PER_USER);
    loop {
        let accepted = socket.accept().await.and_then(|(it, _)| Ok((it.peer_cred()?, it)));
        let Ok((peer, stream)) = accepted else {
            // Running out of descriptors passes.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        if let Ok(place) = questions.admit(Uid(peer.uid())) {
            let jobs = jobs.clone();
            tokio::spawn(async move { (converse(stream, peer, &jobs).await.ok(), place) });
        }
    }
}

async fn converse(mut stream: UnixStream, peer: UCred, jobs: &Directory) -> io::Result<()> {
    let mut bytes = Vec::new();
    timeout(PATIENCE, (&mut stream).take(MAX_QUESTION_BYTES).read_to_end(&mut bytes)).await??;
    let question = Question::decode(&*bytes).map_err(io::Error::other)?;
    let answer = match may_ask(peer.uid(), peer.pid(), question) {
        _ if question.login.action() == LoginAction::List => list(peer.uid(), jobs).await,
        true => answer(question, jobs).await,
        false => Answer::failed("only root may ask that".into()),
    };
    timeout(PATIENCE, stream.write_all(&answer.encode_to_vec())).await?
}

/// A process that joins a job is killed with it. An unprivileged agent's own user could do that anyway.
fn may_ask(uid: u32, pid: Option<i32>, question: Question) -> bool {
    let is_about_itself = (uid, pid) == (question.uid, Some(question.login.pid));
    uid == 0
        || uid == nix::unistd::geteuid().as_raw()
        || is_about_itself && question.login.action() == LoginAction::Recognise
}

/// The job that started last comes first.
async fn answer(Question { uid, login }: Question, jobs: &Directory) -> Answer {
    let mut tenants = jobs.tenants();
    tenants.retain(|it| it.terms.as_ref().is_some_and(|terms| terms.launch.owner.uid.0 == uid));
    tenants.sort_by_key(|it| it.terms.as_ref().map(|terms| terms.launch.started));
    for tenant in tenants.iter().rev() {
        let Some(Terms { launch, site }) = &tenant.terms else { continue };
        let job = launch.attempt.job.0;
        let problem = match timeout(PATIENCE, ask(tenant, login)).await.as_deref() {
            Ok([]) => continue,
            Ok(Login::YES) => {
                if login.action() == LoginAction::Join {
                    tracing::info!("a login, pid {}, has joined job {job}", login.pid);
                }
                let variables = environment::of_login(launch, site);
                return Answer { job, variables, ..Answer::default() };
            }
            Ok(words) => String::from_utf8_lossy(words).into_owned(),
            Err(_) => "its supervisor does not answer".into(),
        };
        return Answer::failed(format!("cannot join job {job}: {problem}"));
    }
    Answer::default()
}

/// Root is told of every job, and a user of their own.
async fn list(uid: u32, jobs: &Directory) -> Answer {
    let (login, mut all) = (Login { action: LoginAction::List.into(), pid: 0 }, Answer::default());
    for tenant in jobs.tenants() {
        let launch = tenant.terms.as_ref().map(|terms| &terms.launch);
        let Some(launch) = launch.filter(|it| uid == 0 || uid == it.owner.uid.0) else { continue };
        let bytes = timeout(PATIENCE, ask(&tenant, login)).await.unwrap_or_default();
        let census = Census::decode(&*bytes).unwrap_or_default();
        all.jobs.push(Census { job: launch.attempt.job.0, ..census });
    }
    all
}

async fn ask(tenant: &Arc<Tenant>, login: Login) -> Vec<u8> {
    match tenant.open(|supervisor| supervisor.login(login)).await {
        Ok(mut stream) => read_answer(&mut stream).await,
        Err(_) => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_may_ask_only_which_job_the_asking_process_is_in() {
        let user = nix::unistd::geteuid().as_raw() + 1;
        let question = |uid, action: LoginAction, pid| Question {
            uid,
            login: Login { action: action.into(), pid },
        };
        assert!(may_ask(0, Some(7), question(user, LoginAction::Join, 9)));
        assert!(may_ask(user, Some(7), question(user, LoginAction::Recognise, 7)));
        for (uid, action, pid) in [
            (user, LoginAction::Join, 7),
            (user, LoginAction::Check, 7),
            (user, LoginAction::Recognise, 9),
            (user + 1, LoginAction::Recognise, 7),
        ] {
            assert!(!may_ask(user, Some(7), question(uid, action, pid)));
        }
    }
}
