//! The service behind the agents.

use skerry_proto::lobby::Ticket;
use skerry_proto::v1::{self, agents_server::Agents};
use tonic::{Request, Response, Status, Streaming};

use super::{Services, extension, holder_of, session};

#[tonic::async_trait]
impl Agents for Services {
    type SessionStream = session::Outbound;

    async fn enrol(
        &self,
        request: Request<v1::EnrolRequest>,
    ) -> Result<Response<v1::EnrolResponse>, Status> {
        let certificate = self.enrol_locally(request.into_inner()).await?;
        let (authority, address) = (self.authority.certificate.clone(), self.address.to_string());
        Ok(v1::EnrolResponse { certificate, authority, address }.into())
    }

    async fn session(
        &self,
        request: Request<Streaming<v1::AgentMessage>>,
    ) -> Result<Response<session::Outbound>, Status> {
        let (holder, peer) = (holder_of(&request)?, extension::<Ticket, _>(&request)?.address);
        Ok(Response::new(session::start(self.clone(), holder, peer, request.into_inner())))
    }
}
