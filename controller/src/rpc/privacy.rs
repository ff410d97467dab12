//! Finding out what `PrivateData` lets a caller see.

use skerry_config::Private;
use skerry_model::{ClusterView, JobId, Timestamp};
use skerry_proto::v1;
use tonic::Status;

use super::lookup::{any_record, unknown};
use super::{Services, refuse};
use crate::identity::{Identity, Viewer};
use crate::off_thread;

impl Services {
    /// A node sees everything: its hooks need to, and it could pose as any user anyway.
    pub async fn viewer(&self, identity: &Identity) -> Viewer {
        let hidden = self.views.borrow().site.settings.private_data.clone();
        let Some(user) = identity.user().filter(|_| !hidden.is_empty() && !identity.is_admin())
        else {
            return Viewer::default();
        };
        let (owner, groups) = (self.users.owner(user).await, self.users.groups(user).await);
        Viewer::new(hidden, owner, groups, self.view().snapshot.accounts())
    }

    pub(super) async fn check_visible(
        &self,
        identity: &Identity,
        kinds: &[Private],
    ) -> Result<(), Status> {
        let viewer = self.viewer(identity).await;
        kinds.iter().try_for_each(|&kind| viewer.check(kind)).map_err(refuse)
    }

    /// A job that the caller may not see is answered for as one that does not exist.
    pub(super) async fn check_job_visible(&self, viewer: &Viewer, id: JobId) -> Result<(), Status> {
        if viewer.sees(Private::Jobs) {
            return Ok(());
        }
        let view = self.view();
        let is_seen = match view.snapshot.one_job(&id.into()) {
            Some(job) => viewer.sees_job(job),
            None => {
                let history = self.history(&view, Timestamp(0));
                let job = off_thread(move || any_record(&history, &id.into())).await?;
                job.is_some_and(|job| viewer.sees_job(&job))
            }
        };
        if is_seen { Ok(()) } else { Err(unknown(id)) }
    }

    pub(super) async fn visible_cluster(
        &self,
        identity: &Identity,
        request: v1::DescribeClusterRequest,
    ) -> Result<ClusterView, Status> {
        let viewer = self.viewer(identity).await;
        let needs = [
            (request.needs_partitions, Private::Partitions),
            (request.needs_nodes, Private::Nodes),
        ];
        needs
            .iter()
            .filter(|need| need.0)
            .try_for_each(|need| viewer.check(need.1))
            .map_err(refuse)?;
        let mut cluster = self.view().snapshot.cluster();
        if !viewer.sees(Private::Nodes) {
            cluster.nodes.clear();
        }
        if !viewer.sees(Private::Partitions) {
            cluster.partitions.clear();
            cluster.nodes.iter_mut().for_each(|node| node.partitions.clear());
        }
        cluster.reservations.retain(|reservation| viewer.sees_reservation(reservation));
        Ok(cluster)
    }
}
