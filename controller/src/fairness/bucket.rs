//! Slurm's token bucket, for sites that set `rl_enable`.

use std::time::Instant;

use skerry_config::RateLimit;

/// It starts full.
pub struct Bucket {
    spent: u32,
    refilled: Instant,
}

impl Bucket {
    pub fn new(now: Instant) -> Self {
        Self { spent: 0, refilled: now }
    }

    /// False if it is empty.
    pub fn take(&mut self, limit: &RateLimit, now: Instant) -> bool {
        let periods =
            now.duration_since(self.refilled).as_nanos() / limit.refill_period.as_nanos().max(1);
        let periods = u32::try_from(periods).unwrap_or(u32::MAX);
        self.refilled += limit.refill_period * periods;
        self.spent = self.spent.saturating_sub(periods.saturating_mul(limit.refill_rate));
        let has_token = self.spent < limit.bucket_size;
        self.spent += u32::from(has_token);
        has_token
    }
}
