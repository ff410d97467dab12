//! The service behind the commands.

use skerry_config::Private;
use skerry_model::limits::MAX_HEALTH_ENTRIES;
use skerry_model::{Caller, JobId, NodeAction, NodeUpdate, RefusalCode, StepNumber, Uid};
use skerry_proto::v1::controller_server::Controller;
use skerry_proto::{Wire, v1};
use tonic::{Request, Response, Status};

use super::attend::Updates;
use super::{Services, defaults, list, open, open_for_user, refuse, route_of};
use crate::identity::Identity;
use crate::off_thread;
use crate::records::{RequestKey, health};
use crate::writer::{Command, Request as Change, StepWish};

type Answer<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl Controller for Services {
    type BackupStream = super::backup::Pieces;
    type GetAccountsStream = super::accounts::Pages;
    type ListJobsStream = list::Pages;
    type ReadHistoryStream = super::history::Pages;
    type ListSharesStream = super::priority::Pages<v1::SharePage>;
    type ListPrioritiesStream = super::priority::Pages<v1::PriorityPage>;
    type AttendJobStream = Updates<v1::JobPage>;
    type WatchJobsStream = Updates<v1::JobChanges>;
    type WatchQueueStream = Updates<v1::QueueChanges>;
    type AttendStepStream = Updates<v1::Step>;

    async fn ping(&self, _: Request<v1::PingRequest>) -> Answer<v1::PingResponse> {
        let host = nix::unistd::gethostname().unwrap_or_default();
        let host = host.to_string_lossy().split('.').next().unwrap_or_default().into();
        let cluster = self.view().site.settings.cluster_name.clone();
        let (version, controllers) = (env!("CARGO_PKG_VERSION").into(), self.helm.roster());
        Ok(v1::PingResponse { host, cluster, version, controllers }.into())
    }

    async fn submit(&self, request: Request<v1::SubmitRequest>) -> Answer<v1::SubmitResponse> {
        let route = route_of(&request);
        let (user, mut request) = open_for_user(request)?;
        let key = RequestKey::new(user.caller.uid, &request.request_key).map_err(refuse)?;
        defaults::check_script(&request).map_err(refuse)?;
        defaults::fill_in(user.caller.uid, &mut request).await.map_err(refuse)?;
        let messages = match self.vet_submission(user, &mut request, false).await {
            Ok(messages) => messages,
            Err(refusal) => {
                return self.writer.request(key, Change::Refused(refusal)).await.map(Response::new);
            }
        };
        let (submission, contents) = self.prepare(user, request).await.map_err(refuse)?;
        contents.iter().for_each(|content| self.contents.remember(content));
        let answer =
            self.writer.request(key, Change::Submit { submission, contents, route }).await?;
        Ok(v1::SubmitResponse { messages, ..answer }.into())
    }

    async fn test_submit(
        &self,
        request: Request<v1::SubmitRequest>,
    ) -> Answer<v1::TestSubmitResponse> {
        let (user, mut request) = open_for_user(request)?;
        defaults::fill_in(user.caller.uid, &mut request).await.map_err(refuse)?;
        let messages = self.vet_submission(user, &mut request, true).await.map_err(refuse)?;
        let (submission, _) = self.prepare(user, request).await.map_err(refuse)?;
        let estimate = self.writer.ask(|reply| Command::Estimate(submission, reply)).await?;
        Ok(v1::TestSubmitResponse { estimate: estimate.to_wire(), messages }.into())
    }

    async fn explain_job(&self, request: Request<v1::ExplainJobRequest>) -> Answer<v1::Prospect> {
        let (identity, request) = open(request)?;
        self.prospect(&identity, Wire::from_wire(request.job)?).await.map(Response::new)
    }

    async fn list_jobs(&self, request: Request<v1::ListJobsRequest>) -> Answer<list::Pages> {
        let (identity, request) = open(request)?;
        self.list(&identity, request).await.map(Response::new)
    }

    async fn wait_job(&self, request: Request<v1::WaitJobRequest>) -> Answer<v1::WaitJobResponse> {
        let (identity, v1::WaitJobRequest { job }) = open(request)?;
        self.check_job_visible(&self.viewer(&identity).await, JobId(job)).await?;
        self.wait(JobId(job)).await.map(Response::new)
    }

    async fn watch_jobs(
        &self,
        request: Request<v1::WatchJobsRequest>,
    ) -> Answer<Self::WatchJobsStream> {
        let (identity, request) = open(request)?;
        self.start_job_watch(identity, Wire::from_wire(request.jobs)?).map(Response::new)
    }

    async fn watch_queue(
        &self,
        request: Request<v1::WatchQueueRequest>,
    ) -> Answer<Self::WatchQueueStream> {
        let (identity, request) = open(request)?;
        self.start_queue_watch(identity, request).map(Response::new)
    }

    async fn control_jobs(
        &self,
        request: Request<v1::ControlJobsRequest>,
    ) -> Answer<v1::ControlJobsResponse> {
        let (user, request) = open_for_user(request)?;
        let key = RequestKey::new(user.caller.uid, &request.request_key).map_err(refuse)?;
        let (filter, mut action) =
            (skerry_model::JobFilter::from_wire(request.filter)?, Wire::from_wire(request.action)?);
        let (caller, coordinated) = self.powers_for(user, &action).await;
        let (vetted, messages) = match self.vet_update(user, &filter, &mut action).await {
            Ok((vetted, messages)) => (vetted.map(|vetted| (vetted, filter.clone())), messages),
            Err(refusal) => {
                return self.writer.request(key, Change::Refused(refusal)).await.map(Response::new);
            }
        };
        let groups = self.groups(user).await;
        let change = Change::Control { caller, filter, action, groups, coordinated };
        let change = match vetted {
            Some((vetted, jobs)) => Change::IfUnchanged(vetted, Box::new((jobs, change))),
            None => change,
        };
        let answer = self.writer.request(key, change).await?;
        Ok(v1::ControlJobsResponse { messages, ..answer }.into())
    }

    async fn get_script(
        &self,
        request: Request<v1::GetScriptRequest>,
    ) -> Answer<v1::GetScriptResponse> {
        let (user, request) = open_for_user(request)?;
        let script = self.script(user.caller, Wire::from_wire(request.job)?).await?;
        Ok(v1::GetScriptResponse { script }.into())
    }

    async fn get_environment(
        &self,
        request: Request<v1::GetScriptRequest>,
    ) -> Answer<v1::Environment> {
        let (user, request) = open_for_user(request)?;
        self.environment(user.caller, Wire::from_wire(request.job)?).await.map(Response::new)
    }

    async fn read_history(
        &self,
        request: Request<v1::HistoryQuery>,
    ) -> Answer<Self::ReadHistoryStream> {
        let (identity, query) = open(request)?;
        Ok(Response::new(self.start_reading(
            &identity,
            self.viewer(&identity).await,
            Wire::from_wire(query)?,
        )))
    }

    async fn attend_job(
        &self,
        request: Request<v1::AttendJobRequest>,
    ) -> Answer<Self::AttendJobStream> {
        let route = route_of(&request);
        let (user, v1::AttendJobRequest { job, keep }) = open_for_user(request)?;
        self.attend_to_job(user.caller, JobId(job), keep.then_some(route)).await.map(Response::new)
    }

    async fn relinquish(&self, request: Request<v1::RelinquishRequest>) -> Answer<v1::Done> {
        let (user, request) = open_for_user(request)?;
        let key = RequestKey::new(user.caller.uid, &request.request_key).map_err(refuse)?;
        let (job, exit) = (JobId(request.job), Wire::from_wire(request.exit)?);
        let change = Change::Relinquish { caller: user.caller, job, exit, cancel: request.cancel };
        self.writer.request(key, change).await.map(Response::new)
    }

    async fn create_step(&self, request: Request<v1::CreateStepRequest>) -> Answer<v1::StepGrant> {
        let route = route_of(&request);
        let (user, request) = open_for_user(request)?;
        let key = RequestKey::new(user.caller.uid, &request.request_key).map_err(refuse)?;
        let (job, step) = (JobId(request.job), Wire::from_wire(request.step)?);
        let wish = StepWish { caller: user.caller, job, step, wait: request.wait, route };
        self.grant_step(key, wish).await.map(Response::new)
    }

    async fn attend_step(&self, request: Request<v1::StepId>) -> Answer<Self::AttendStepStream> {
        let route = route_of(&request);
        let (user, step) = open_for_user(request)?;
        self.attend_to_step(user.caller, Wire::from_wire(step)?, route).await.map(Response::new)
    }

    async fn control_step(&self, request: Request<v1::ControlStepRequest>) -> Answer<v1::Done> {
        let (user, request) = open_for_user(request)?;
        let key = RequestKey::new(user.caller.uid, &request.request_key).map_err(refuse)?;
        let (job, signal) = (Wire::from_wire(request.job)?, Wire::from_wire(request.signal)?);
        let change = Change::ControlStep {
            caller: user.caller,
            job,
            step: StepNumber(request.step),
            signal,
        };
        self.writer.request(key, change).await.map(Response::new)
    }

    async fn reach_job(
        &self,
        request: Request<v1::ReachJobRequest>,
    ) -> Answer<v1::ReachJobResponse> {
        let (user, v1::ReachJobRequest { job, step }) = open_for_user(request)?;
        self.reach(user.caller, Wire::from_wire(job)?, step.map(StepNumber))
            .await
            .map(Response::new)
    }

    async fn get_accounts(
        &self,
        request: Request<v1::GetAccountsRequest>,
    ) -> Answer<Self::GetAccountsStream> {
        let (identity, _) = open(request)?;
        Ok(Response::new(self.read_book(&identity).await))
    }

    async fn edit_accounts(
        &self,
        request: Request<v1::EditAccountsRequest>,
    ) -> Answer<v1::EditAccountsResponse> {
        let (user, request) = open_for_user(request)?;
        self.edit_book(user, request).await.map(Response::new)
    }

    async fn describe_cluster(
        &self,
        request: Request<v1::DescribeClusterRequest>,
    ) -> Answer<v1::ClusterView> {
        let (identity, request) = open(request)?;
        Ok(Response::new(self.visible_cluster(&identity, request).await?.to_wire()))
    }

    async fn describe_machine(
        &self,
        request: Request<v1::DescribeMachineRequest>,
    ) -> Answer<v1::DescribeMachineResponse> {
        let (identity, request) = open(request)?;
        self.check_visible(&identity, &[Private::Nodes]).await?;
        let view = self.view();
        let node = view.snapshot.hardware(&request.node).map_err(refuse)?;
        Ok(Response::new(v1::DescribeMachineResponse {
            machine: node.machine.to_wire(),
            wiring: node.wiring.to_wire(),
            usable_gpus: node.usable_gpus.0,
            pretend: node.pretend,
        }))
    }

    async fn list_shares(
        &self,
        request: Request<v1::ListSharesRequest>,
    ) -> Answer<Self::ListSharesStream> {
        let (identity, request) = open(request)?;
        Ok(Response::new(self.shares(self.viewer(&identity).await, request).await))
    }

    async fn list_qos_usage(
        &self,
        request: Request<v1::ListQosUsageRequest>,
    ) -> Answer<v1::ListQosUsageResponse> {
        self.check_visible(&open(request)?.0, &[Private::Usage]).await?;
        let view = self.view();
        let usage = off_thread(move || view.snapshot.qos_usage(crate::now())).await;
        Ok(v1::ListQosUsageResponse { usage: usage.to_wire() }.into())
    }

    async fn list_priorities(
        &self,
        request: Request<v1::JobFilter>,
    ) -> Answer<Self::ListPrioritiesStream> {
        let (identity, filter) = open(request)?;
        Ok(Response::new(self.priorities(self.viewer(&identity).await, Wire::from_wire(filter)?)))
    }

    async fn get_statistics(
        &self,
        request: Request<v1::GetStatisticsRequest>,
    ) -> Answer<v1::Statistics> {
        let (viewer, mut statistics) =
            (self.viewer(&open(request)?.0).await, self.statistics.read());
        statistics.callers.retain(|&uid, _| viewer.sees_calls_of(Uid(uid)));
        statistics.limited.retain(|&uid, _| viewer.sees_calls_of(Uid(uid)));
        let waiting_commands = self.writer.backlog() as u64;
        Ok(v1::Statistics { waiting_commands, ..statistics }.into())
    }

    async fn reset_statistics(&self, _: Request<v1::ResetStatisticsRequest>) -> Answer<v1::Done> {
        self.statistics.reset();
        Ok(v1::Done {}.into())
    }

    async fn get_settings(
        &self,
        _: Request<v1::GetSettingsRequest>,
    ) -> Answer<v1::GetSettingsResponse> {
        let listing = self.view().site.settings.listing();
        let settings = listing.into_iter().map(|(key, value)| v1::Setting { key, value }).collect();
        let (started, founded) = (self.started.0, self.view().founded.0);
        Ok(v1::GetSettingsResponse { settings, started, founded }.into())
    }

    async fn describe_fabric(
        &self,
        request: Request<v1::DescribeFabricRequest>,
    ) -> Answer<v1::FabricView> {
        self.check_visible(&open(request)?.0, &[Private::Nodes]).await?;
        Ok(super::fabric::describe(&self.view().site.settings.fabric).into())
    }

    async fn update_nodes(&self, request: Request<v1::UpdateNodesRequest>) -> Answer<v1::Done> {
        let (identity, request) = open(request)?;
        let update = NodeUpdate::from_wire(request.update)?;
        let caller = match identity {
            Identity::Local(user) | Identity::Vouched(user) => user.caller,
            Identity::Node(node) if only_drains(&update, &node.name) => {
                Caller { uid: Uid(0), is_admin: true }
            }
            Identity::Node(node) => {
                let cause = format!("node {} may drain itself and do no more", node.name);
                return Err(refuse(RefusalCode::InvalidUser.because(cause)));
            }
        };
        let key = RequestKey::new(caller.uid, &request.request_key).map_err(refuse)?;
        self.writer.request(key, Change::UpdateNodes { caller, update }).await.map(Response::new)
    }

    async fn create_nodes(&self, request: Request<v1::CreateNodesRequest>) -> Answer<v1::Done> {
        let (user, request) = open_for_user(request)?;
        let key = RequestKey::new(user.caller.uid, &request.request_key).map_err(refuse)?;
        let machine = skerry_topology::Machine::from_wire(request.machine)?;
        let change = Change::CreateNodes(Wire::from_wire(request.nodes)?, Box::new(machine));
        self.writer.request(key, change).await.map(Response::new)
    }

    async fn update_health(&self, request: Request<v1::UpdateHealthRequest>) -> Answer<v1::Done> {
        let (user, request) = open_for_user(request)?;
        let key = RequestKey::new(user.caller.uid, &request.request_key).map_err(refuse)?;
        let (caller, update) = (user.caller, Wire::from_wire(request.update)?);
        self.writer.request(key, Change::UpdateHealth { caller, update }).await.map(Response::new)
    }

    async fn list_health(
        &self,
        request: Request<v1::ListHealthRequest>,
    ) -> Answer<v1::ListHealthResponse> {
        let (identity, v1::ListHealthRequest { nodes, limit }) = open(request)?;
        self.check_visible(&identity, &[Private::Nodes, Private::Events]).await?;
        let (store, nodes) = (self.store.clone(), Wire::from_wire(nodes)?);
        let most = limit.min(MAX_HEALTH_ENTRIES) as usize;
        let read = move || Ok::<_, Status>(health::latest(&*store, nodes, most)?);
        Ok(v1::ListHealthResponse { entries: off_thread(read).await? }.into())
    }

    async fn update_partition(
        &self,
        request: Request<v1::UpdatePartitionRequest>,
    ) -> Answer<v1::Done> {
        let (user, request) = open_for_user(request)?;
        let key = RequestKey::new(user.caller.uid, &request.request_key).map_err(refuse)?;
        let change = Change::UpdatePartition(Wire::from_wire(request.update)?);
        self.writer.request(key, change).await.map(Response::new)
    }

    async fn change_reservation(
        &self,
        request: Request<v1::ChangeReservationRequest>,
    ) -> Answer<v1::ChangeReservationResponse> {
        let (user, request) = open_for_user(request)?;
        self.change_reservations(user, request).await.map(Response::new)
    }

    async fn get_config_text(
        &self,
        request: Request<v1::GetConfigTextRequest>,
    ) -> Answer<v1::GetConfigTextResponse> {
        self.check_visible(&open(request)?.0, &[Private::Nodes, Private::Partitions]).await?;
        let text = self.view().site.settings.copy.first().map(|file| file.text.clone());
        Ok(v1::GetConfigTextResponse { text: text.unwrap_or_default() }.into())
    }

    async fn tune(&self, request: Request<v1::TuneRequest>) -> Answer<v1::Done> {
        self.tune_settings(request.into_inner()).await.map(|()| v1::Done {}.into())
    }

    async fn shutdown(&self, request: Request<v1::ShutdownRequest>) -> Answer<v1::Done> {
        tracing::info!("user {} stops the controller", open_for_user(request)?.0.caller.uid);
        self.helm.shut_down();
        Ok(v1::Done {}.into())
    }

    async fn takeover(&self, request: Request<v1::TakeoverRequest>) -> Answer<v1::Done> {
        self.hand_over(&request.into_inner().host).map(|()| v1::Done {}.into())
    }

    async fn backup(&self, request: Request<v1::BackupRequest>) -> Answer<Self::BackupStream> {
        Ok(Response::new(self.start_backup(&request.into_inner().standby)))
    }

    async fn reconfigure(&self, _: Request<v1::ReconfigureRequest>) -> Answer<v1::Done> {
        self.read_settings_again().await.map(|()| v1::Done {}.into())
    }
}

fn only_drains(update: &NodeUpdate, node: &str) -> bool {
    let (nodes, reason) = ([node].into_iter().collect(), update.reason.clone());
    *update
        == NodeUpdate { nodes, action: Some(NodeAction::Drain), reason, ..NodeUpdate::default() }
}
