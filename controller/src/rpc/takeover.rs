//! Handing the lead to a standby.

use skerry_model::{RefusalCode, Text};
use skerry_proto::v1::ControllerState;
use tonic::Status;

use super::{Services, refuse};

impl Services {
    /// Succeeds only at the controller that is named, so the caller's retries end when that leads.
    pub(super) fn hand_over(&self, name: &str) -> Result<(), Status> {
        let (roster, shown) = (self.helm.roster(), Text::from(name));
        let named = roster.iter().find(|controller| controller.host == name);
        let cause = match named.map(|controller| controller.state()) {
            Some(ControllerState::Leader) => return Ok(()),
            Some(ControllerState::Standby) => {
                self.helm.hand_over(name.into());
                return Err(Status::unavailable(format!("{shown} has yet to take over")));
            }
            Some(ControllerState::Behind) => format!("{shown} is not ready to lead: see its log"),
            Some(_) => format!("{shown} is down"),
            None if roster.is_empty() => "there are no standbys without EtcdEndpoints".into(),
            None => format!("no SlurmctldHost is named {shown}"),
        };
        Err(refuse(RefusalCode::InvalidArgument.because(cause)))
    }
}
