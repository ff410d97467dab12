//! What a submission may leave out. The commands say all of this themselves, and so only other
//! clients of the API meet it.

use std::os::unix::ffi::OsStringExt;

use nix::unistd;
use skerry_model::{Refusal, RefusalCode, Uid};
use skerry_proto::v1;

use crate::off_thread;

const UMASK: u32 = 0o022;
const NAME: &[u8] = b"job";

pub async fn fill_in(user: Uid, request: &mut v1::SubmitRequest) -> Result<(), Refusal> {
    let first = request.spec.get_or_insert_default();
    let is_batch = first.kind() == v1::JobKind::Batch;
    let process = first.process.get_or_insert_default();
    // With no variables at all, a script would not even have a PATH.
    process.login_environment |= is_batch && request.environment.is_none();
    if process.work_dir.is_empty() {
        process.work_dir = home_of(user).await?;
    }
    let work_dir = process.work_dir.clone();
    let specs = request.spec.iter_mut().chain(&mut request.further_components);
    specs.for_each(|spec| fill_in_component(spec, &work_dir));
    Ok(())
}

/// For a job that is to be queued, and not just tried.
pub fn check_script(request: &v1::SubmitRequest) -> Result<(), Refusal> {
    let is_batch = request.spec.as_ref().is_none_or(|spec| spec.kind() == v1::JobKind::Batch);
    if is_batch && request.script.is_empty() {
        return Err(RefusalCode::NoScript.because("a batch job needs a script"));
    }
    Ok(())
}

fn fill_in_component(spec: &mut v1::JobSpec, work_dir: &[u8]) {
    let process = spec.process.get_or_insert_default();
    if process.work_dir.is_empty() {
        process.work_dir = work_dir.into();
    }
    if process.submit_dir.is_empty() {
        process.submit_dir = process.work_dir.clone();
    }
    process.umask.get_or_insert(UMASK);
    // As in Slurm, `sbatch -J ''` is taken at its word.
    if spec.name.is_empty() && process.submit_line.is_empty() {
        spec.name = NAME.into();
    }
}

async fn home_of(user: Uid) -> Result<Vec<u8>, Refusal> {
    let account = off_thread(move || unistd::User::from_uid(user.0.into()).ok().flatten()).await;
    let home = account.map(|account| account.dir).filter(|home| home.is_absolute());
    let cause = || format!("work_dir is unset, and the controller knows no home of user {user}");
    let home = home.ok_or_else(|| RefusalCode::InvalidArgument.because(cause()))?;
    Ok(home.into_os_string().into_vec())
}
