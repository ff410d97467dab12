//! The `rl_` options of `SlurmctldParameters`: a token bucket for each user's calls.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RateLimit {
    pub is_enabled: bool,
    pub bucket_size: u32,
    /// The tokens that each period adds.
    pub refill_rate: u32,
    pub refill_period: Duration,
    /// The least time between two lines about one user. None logs nothing.
    pub log_interval: Option<Duration>,
}

impl Default for RateLimit {
    fn default() -> Self {
        Self {
            is_enabled: false,
            bucket_size: 30,
            refill_rate: 2,
            refill_period: Duration::from_secs(1),
            log_interval: Some(Duration::ZERO),
        }
    }
}
