//! One request that has shown a good token, and its turn to be answered.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::request::Parts;

use super::Dashboard;
use super::session::Guest;
use crate::off_thread;
use crate::rpc::Services;

pub struct Visit {
    pub(super) dashboard: Arc<Dashboard>,
    pub guest: Arc<Guest>,
}

impl FromRequestParts<Arc<Dashboard>> for Visit {
    type Rejection = StatusCode;

    async fn from_request_parts(
        request: &mut Parts,
        dashboard: &Arc<Dashboard>,
    ) -> Result<Self, StatusCode> {
        let guest = request.extensions.remove().ok_or(StatusCode::UNAUTHORIZED)?;
        Ok(Self { dashboard: dashboard.clone(), guest })
    }
}

impl Visit {
    pub fn services(&self) -> &Services {
        &self.dashboard.services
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
