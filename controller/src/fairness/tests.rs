use std::pin::pin;
use std::task::{Context, Waker};

use http_body_util::Full;
use prost::bytes::Bytes;
use skerry_model::{AdminLevel, Caller, Gid};

use super::*;

async fn ask(
    fairness: &Fairness,
    uid: u32,
    limit: RateLimit,
    call: &str,
    bytes: usize,
) -> Result<Option<Turn>, Status> {
    let user = User {
        caller: Caller { uid: Uid(uid), is_admin: uid == 0 },
        gid: Gid(uid),
        level: AdminLevel::None,
    };
    let request = Request::builder().uri(format!("/skerry.v1.Controller/{call}"));
    let mut request = request.body(Body::new(Full::new(Bytes::from(vec![7; bytes])))).unwrap();
    let turn = fairness.turn(user, limit, &mut request).await?;
    assert_eq!(request.into_body().collect().await.unwrap().to_bytes().len(), bytes);
    Ok(turn)
}

#[tokio::test]
async fn a_flood_waits_for_its_own_turns_and_nobody_else_does() {
    for (call, other_kind, most) in
        [("Submit", "ListJobs", CHANGES_AT_ONCE), ("ListJobs", "Submit", QUERIES_AT_ONCE)]
    {
        let (fairness, limit, mut turns) =
            (Fairness::new(Arc::default()), RateLimit::default(), Vec::new());
        for _ in 0..most {
            turns.push(ask(&fairness, 1, limit, call, 1).await.unwrap());
        }
        let mut next = pin!(ask(&fairness, 1, limit, call, 100));
        assert!(next.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        for (uid, call) in [(2, call), (0, call), (1, other_kind), (1, "AttendJob")] {
            assert!(ask(&fairness, uid, limit, call, 1).await.is_ok());
        }
        let too_much = ask(&fairness, 1, limit, call, WAITING_BYTES).await.err().unwrap();
        assert!(skerry_proto::is_slow_down(&too_much));
        turns.pop();
        assert!(next.await.is_ok());
        assert_eq!(Vec::from_iter(fairness.statistics.read().limited), [(1, 2)]);
    }
}

#[tokio::test]
async fn listings_that_nobody_reads_hold_no_turn() {
    let (fairness, mut unread) = (Fairness::new(Arc::default()), Vec::new());
    for _ in 0..3 * QUERIES_AT_ONCE {
        let turn = ask(&fairness, 1, RateLimit::default(), "ListJobs", 1).await.unwrap().unwrap();
        let answer = Response::new(Body::new(Full::new(Bytes::from("a page"))));
        unread.push(turn.spend_on(async { Ok::<_, ()>(answer) }).await.unwrap());
    }
    for answer in unread {
        assert_eq!(answer.into_body().collect().await.unwrap().to_bytes(), "a page");
    }
}

#[tokio::test]
async fn the_rate_limit_spares_others_administrators_and_the_calls_that_keep_jobs_alive() {
    let (fairness, refill_period) = (Fairness::new(Arc::default()), Duration::from_secs(3600));
    let limit =
        RateLimit { is_enabled: true, bucket_size: 1, refill_period, ..RateLimit::default() };
    let calls = [
        (1, "Submit"),
        (1, "ListJobs"),
        (1, "AttendStep"),
        (2, "Submit"),
        (0, "Submit"),
        (0, "Submit"),
    ];
    for (place, (uid, call)) in calls.into_iter().enumerate() {
        assert_eq!(ask(&fairness, uid, limit, call, 1).await.is_err(), place == 1, "{uid} {call}");
    }
}

#[test]
fn a_bucket_refills_by_whole_periods_up_to_its_size() {
    let (start, limit) = (Instant::now(), RateLimit::default());
    let mut bucket = Bucket::new(start);
    let taken = [0, 999, 1500, 2000, 1_000_000].map(|millis| {
        (0..100).filter(|_| bucket.take(&limit, start + Duration::from_millis(millis))).count()
    });
    assert_eq!(taken, [30, 0, 2, 2, 30]);
}
