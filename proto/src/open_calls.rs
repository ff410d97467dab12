//! A limit on each user's open calls, so that nobody can take every place and stall the others.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use http::Response;
use http_body_util::BodyExt;
use skerry_model::Uid;
use tonic::Status;
use tonic::body::Body;

#[derive(Clone)]
pub struct OpenCalls {
    most: u32,
    counts: Arc<Mutex<BTreeMap<Uid, u32>>>,
}

/// One call's place, which is free again once this is dropped.
pub struct Place {
    calls: OpenCalls,
    user: Uid,
}

impl OpenCalls {
    pub fn at_most(most: u32) -> Self {
        Self { most, counts: Arc::default() }
    }

    /// The refusal is one that commands retry.
    pub fn admit(&self, user: Uid) -> Result<Place, Status> {
        let mut counts = self.counts();
        let count = counts.entry(user).or_default();
        if *count >= self.most {
            let problem = format!("user {} has the limit of {} calls open", user.0, self.most);
            return Err(crate::slow_down(problem));
        }
        *count += 1;
        Ok(Place { calls: self.clone(), user })
    }

    fn counts(&self) -> MutexGuard<'_, BTreeMap<Uid, u32>> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Place {
    /// Keeps the place for as long as the answer streams.
    pub fn hold_through(self, answer: Response<Body>) -> Response<Body> {
        let pass_on = move |frame| {
            let _held = &self;
            frame
        };
        answer.map(|body| Body::new(body.map_frame(pass_on)))
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut counts = self.calls.counts();
        match counts.get_mut(&self.user) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(counts.remove(&self.user)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_at_the_limit_waits_for_an_answer_to_end_and_others_do_not() {
        let calls = OpenCalls::at_most(2);
        let _unanswered = calls.admit(Uid(1)).unwrap();
        let body = Body::new(http_body_util::Full::new(prost::bytes::Bytes::from("a page")));
        let answer = calls.admit(Uid(1)).unwrap().hold_through(Response::new(body));
        let refusal = calls.admit(Uid(1)).err().unwrap();
        assert_eq!(refusal.message(), "user 1 has the limit of 2 calls open");
        assert!(calls.admit(Uid(2)).is_ok());
        drop(answer);
        assert!(calls.admit(Uid(1)).is_ok());
    }
}
