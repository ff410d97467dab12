//! Each blocking call to the controller, in the model's types.

use skerry_model::{ClusterView, Estimate, JobAction, JobFilter, JobId, JobRef, JobRefusal};
use skerry_model::{HealthEntry, HealthUpdate, Hostlist};
use skerry_model::{JobView, NodeUpdate, PartitionUpdate};
use skerry_proto::{Wire, v1};

use super::link::Retry;
use super::{CallError, Client, request_key, unary};

macro_rules! blocking {
    ($client:ident . $rpc:ident ($request:expr), $retry:ident) => {
        $client.block_on(unary!($client.link, $rpc($request), Retry::$retry))
    };
}

/// The parts of the cluster that a command cannot do without. `PrivateData` may leave out the others.
#[derive(Clone, Copy)]
pub enum Needs {
    Neither,
    Nodes,
    Partitions,
    Both,
}

impl Client {
    pub fn ping(&mut self) -> Result<v1::PingResponse, CallError> {
        blocking!(self.ping(v1::PingRequest {}), Never)
    }

    pub fn submit(&mut self, request: v1::SubmitRequest) -> Result<v1::SubmitResponse, CallError> {
        self.block_on(self.link.submit(request))
    }

    pub fn test_submit(
        &mut self,
        request: v1::SubmitRequest,
    ) -> Result<(Estimate, Vec<String>), CallError> {
        self.block_on(self.link.test_submit(request))
    }

    pub fn explain(&mut self, job: &JobRef) -> Result<skerry_model::Prospect, CallError> {
        let request = v1::ExplainJobRequest { job: job.to_wire() };
        Ok(Wire::from_wire(blocking!(self.explain_job(request), ForAWhile)?)?)
    }

    /// An empty `filter.states` lists recently finished jobs too.
    pub fn jobs(
        &mut self,
        filter: &JobFilter,
        skip_hidden: bool,
    ) -> Result<Vec<JobView>, CallError> {
        self.block_on(self.link.jobs(filter, skip_hidden))
    }

    pub fn wait(&mut self, job: JobId) -> Result<v1::WaitJobResponse, CallError> {
        blocking!(self.wait_job(v1::WaitJobRequest { job: job.0 }), ForEver)
    }

    /// Gives the jobs on which the action failed, and the messages of the site's submit filter.
    pub fn control(
        &mut self,
        filter: &JobFilter,
        action: &JobAction,
    ) -> Result<(Vec<JobRefusal>, Vec<String>), CallError> {
        let (filter, action) = (filter.to_wire(), action.to_wire());
        let request = v1::ControlJobsRequest { request_key: request_key()?, filter, action };
        let answer = blocking!(self.control_jobs(request), ForAWhile)?;
        Ok((Wire::from_wire(answer.refusals)?, answer.messages))
    }

    pub fn script(&mut self, job: &JobRef) -> Result<Vec<u8>, CallError> {
        let request = v1::GetScriptRequest { job: job.to_wire() };
        Ok(blocking!(self.get_script(request), ForAWhile)?.script)
    }

    pub fn cluster(&mut self) -> Result<ClusterView, CallError> {
        self.cluster_for(Needs::Nodes)
    }

    pub fn cluster_for(&mut self, needs: Needs) -> Result<ClusterView, CallError> {
        let request = v1::DescribeClusterRequest {
            needs_nodes: matches!(needs, Needs::Nodes | Needs::Both),
            needs_partitions: matches!(needs, Needs::Partitions | Needs::Both),
        };
        Ok(Wire::from_wire(blocking!(self.describe_cluster(request), ForAWhile)?)?)
    }

    pub fn settings(&mut self) -> Result<v1::GetSettingsResponse, CallError> {
        self.block_on(self.link.settings())
    }

    pub fn fabric(&mut self) -> Result<v1::FabricView, CallError> {
        let request = v1::DescribeFabricRequest {};
        blocking!(self.describe_fabric(request), ForAWhile)
    }

    pub fn update_nodes(&mut self, update: &NodeUpdate) -> Result<(), CallError> {
        let request =
            v1::UpdateNodesRequest { request_key: request_key()?, update: update.to_wire() };
        blocking!(self.update_nodes(request), ForAWhile).map(drop)
    }

    pub fn update_health(&mut self, update: &HealthUpdate) -> Result<(), CallError> {
        let request =
            v1::UpdateHealthRequest { request_key: request_key()?, update: update.to_wire() };
        blocking!(self.update_health(request), ForAWhile).map(drop)
    }

    /// The latest entries of these nodes or, with none given, of all.
    pub fn health_history(
        &mut self,
        nodes: &Hostlist,
        limit: u32,
    ) -> Result<Vec<HealthEntry>, CallError> {
        let request = v1::ListHealthRequest { nodes: nodes.to_wire(), limit };
        Ok(Wire::from_wire(blocking!(self.list_health(request), ForAWhile)?.entries)?)
    }

    pub fn update_partition(&mut self, update: &PartitionUpdate) -> Result<(), CallError> {
        let request =
            v1::UpdatePartitionRequest { request_key: request_key()?, update: update.to_wire() };
        blocking!(self.update_partition(request), ForAWhile).map(drop)
    }

    /// Gives the reservation's name.
    pub fn change_reservation(
        &mut self,
        change: &skerry_model::ReservationChange,
    ) -> Result<String, CallError> {
        let request =
            v1::ChangeReservationRequest { request_key: request_key()?, change: change.to_wire() };
        Ok(blocking!(self.change_reservation(request), ForAWhile)?.name)
    }

    pub fn create_nodes(
        &mut self,
        nodes: &Hostlist,
        machine: &skerry_topology::Machine,
    ) -> Result<(), CallError> {
        let (nodes, machine) = (nodes.to_wire(), machine.to_wire());
        let request = v1::CreateNodesRequest { request_key: request_key()?, nodes, machine };
        blocking!(self.create_nodes(request), ForAWhile).map(drop)
    }

    pub fn qos_usage(&mut self) -> Result<Vec<skerry_model::QosUsage>, CallError> {
        let answer = blocking!(self.list_qos_usage(v1::ListQosUsageRequest {}), ForAWhile)?;
        Ok(Wire::from_wire(answer.usage)?)
    }

    pub fn config_text(&mut self) -> Result<String, CallError> {
        Ok(blocking!(self.get_config_text(v1::GetConfigTextRequest {}), ForAWhile)?.text)
    }

    pub fn tune(&mut self, request: v1::TuneRequest) -> Result<(), CallError> {
        blocking!(self.tune(request), ForAWhile).map(drop)
    }

    /// It is not retried, lest it stop the next controller too.
    pub fn shut_down(&mut self) -> Result<(), CallError> {
        blocking!(self.shutdown(v1::ShutdownRequest {}), Never).map(drop)
    }

    /// Returns once that controller leads.
    pub fn take_over(&mut self, host: &str) -> Result<(), CallError> {
        blocking!(self.takeover(v1::TakeoverRequest { host: host.into() }), ForAWhile).map(drop)
    }

    pub fn reconfigure(&mut self) -> Result<(), CallError> {
        blocking!(self.reconfigure(v1::ReconfigureRequest {}), ForAWhile).map(drop)
    }
}
