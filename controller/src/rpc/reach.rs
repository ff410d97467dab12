//! Giving callers access to a job's nodes: a credential, and where to show it.

use std::sync::Arc;
use std::time::Duration;

use skerry_config::NodeConfig;
use skerry_model::{Caller, Job, JobRef, RefusalCode, StepNumber, Timestamp};
use skerry_proto::{Wire, v1};
use tonic::Status;

use super::lookup::{any_record, check_owner, unknown};
use super::{Services, refuse};
use crate::attendance::Ward;
use crate::records::RequestKey;
use crate::writer::{Request as Change, StepWish};
use crate::{now, off_thread};

/// How long after its start the controller holds answers for agents that have yet to call.
const AGENTS_RETURN: Duration = Duration::from_secs(5);

impl Services {
    pub(super) async fn grant_step(
        &self,
        key: RequestKey,
        wish: StepWish,
    ) -> Result<v1::StepGrant, Status> {
        let route = wish.route.clone();
        let step: v1::Step = self.writer.request(key, Change::CreateStep(wish.into())).await?;
        let attempt = step.id.and_then(|id| id.attempt);
        let claims =
            v1::Claims { attempt, step: Some(step.clone()), may_start: true, nodes: Vec::new() };
        let nodes = Vec::from_iter(step.shares.iter().map(|share| share.node.as_str()));
        // The caller cannot attend the step before it has this answer.
        let ward = Ward::Step(Wire::from_wire(step.id)?);
        let keeper = self.attendance.keep(ward, route.clone());
        let access = Some(self.access(claims, &nodes).await?);
        drop(keeper);
        self.attendance.expect(ward, route);
        Ok(v1::StepGrant { step: Some(step), access })
    }

    pub(super) async fn reach(
        &self,
        caller: Caller,
        wanted: JobRef,
        number: Option<StepNumber>,
    ) -> Result<v1::ReachJobResponse, Status> {
        let job = self.one_live_job(wanted).await?;
        check_owner(caller, &job, RefusalCode::AccessDenied)?;
        let pending =
            || refuse(RefusalCode::Pending.because(format!("job {} has not started", job.id)));
        let run = job.run.as_deref().ok_or_else(pending)?;
        let missing = |number| {
            let cause = format!("job {} has no running step {number}", job.id);
            refuse(RefusalCode::InvalidJobId.because(cause))
        };
        let step =
            number.map(|number| run.step(number).ok_or_else(|| missing(number))).transpose()?;
        let nodes: Vec<&str> = match step {
            Some(step) => step.shares.iter().map(|share| &*share.node).collect(),
            None => run.shares.iter().map(|share| &*share.node).collect(),
        };
        let step = step.map(|step| Wire::<v1::Step>::to_wire(&**step));
        let claims = v1::Claims { attempt: job.attempt().to_wire(), step, ..Default::default() };
        let access = Some(self.access(claims, &nodes).await?);
        Ok(v1::ReachJobResponse { job: job.as_ref().to_wire(), access })
    }

    /// Of an array or a heterogeneous job, its plain id means the one record that has that id.
    async fn one_live_job(&self, wanted: JobRef) -> Result<Arc<Job>, Status> {
        let (id, view) = (wanted.id, self.view());
        if let Some(job) = view.snapshot.one_job(&wanted) {
            return Ok(job.clone());
        }
        let history = self.history(&view, Timestamp(0));
        let job =
            off_thread(move || any_record(&history, &wanted)).await?.ok_or_else(|| unknown(id))?;
        Err(refuse(RefusalCode::AlreadyEnding.because(format!("job {} is {}", job.id, job.state))))
    }

    async fn access(&self, mut claims: v1::Claims, nodes: &[&str]) -> Result<v1::Access, Status> {
        let patience = self.started.plus(AGENTS_RETURN).since(now()).min(AGENTS_RETURN);
        if !patience.is_zero() {
            tokio::time::timeout(patience, self.directory.heard_from(nodes)).await.ok();
        }
        let view = self.view();
        let address_of = |&node: &&str| {
            let unlisted = NodeConfig::new(node);
            let config = view.site.node(node).unwrap_or(&unlisted);
            let address = self.directory.address(config, &view.site.settings);
            let found = v1::NodeAddress { node: node.into(), address, ..Default::default() };
            view.roll.pinned(found, &view.site, now())
        };
        let nodes = Vec::from_iter(nodes.iter().map(address_of));
        if claims.step.is_none() {
            claims.nodes.clone_from(&nodes);
        }
        let unsigned =
            |error| Status::failed_precondition(format!("cannot sign a credential: {error}"));
        let credential = Some(self.authority.sign(&claims).map_err(unsigned)?);
        Ok(v1::Access { credential, authority: self.authority.certificate.clone(), nodes })
    }
}
