//! One request that has shown a good token, and its turn to be answered.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Path};
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::request::Parts;
use skerry_model::Timestamp;

use super::Dashboard;
use super::address::Address;
use super::census::Census;
use super::session::Guest;
use crate::rpc::Services;
use crate::{now, off_thread};

pub struct Visit {
    pub guest: Arc<Guest>,
    pub(super) dashboard: Arc<Dashboard>,
    pub(super) address: Address,
    /// The job or node that the path names.
    pub(super) subject: String,
    pub(super) now: Timestamp,
}

impl FromRequestParts<Arc<Dashboard>> for Visit {
    type Rejection = StatusCode;

    async fn from_request_parts(
        request: &mut Parts,
        dashboard: &Arc<Dashboard>,
    ) -> Result<Self, StatusCode> {
        let named = Path::<String>::from_request_parts(request, dashboard).await;
        Ok(Self {
            guest: request.extensions.remove().ok_or(StatusCode::UNAUTHORIZED)?,
            dashboard: dashboard.clone(),
            address: Address::of_request(&request.uri),
            subject: named.map(|Path(name)| name).unwrap_or_default(),
            now: now(),
        })
    }
}

impl Visit {
    pub fn services(&self) -> &Services {
        &self.dashboard.services
    }

    pub(super) fn census(&self) -> Arc<Census> {
        self.dashboard.censuses.of(self.services().view())
    }

    /// Waits for a turn, and then makes the answer off the async threads.
    pub async fn answer<T: IntoResponse>(
        self,
        make: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Response {
        let turn = self.dashboard.turns.clone().acquire_owned().await;
        off_thread(move || {
            // Held here, since the work goes on even if the caller leaves.
            let _turn = turn;
            make(&self).into_response()
        })
        .await
    }
}
