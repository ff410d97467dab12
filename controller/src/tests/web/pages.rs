//! What the pages show, and to whom.

use skerry_config::Private;
use skerry_model::{
    GresRequest, HealthUpdate, JobAction, JobSpec, Megabytes, Part, Resources, Text,
};
use skerry_proto::v1::controller_client::ControllerClient;
use skerry_proto::{Wire, v1};
use skerry_topology::Machine;

use super::browser::{Browser, switch_on};
use crate::tests::agent::{Agent, Credentials, hello};
use crate::tests::guards::{ALICE, BOB, by};
use crate::tests::harness::{Cluster, fresh_key, job, spec};

const ALICE_UID: Option<u32> = Some(54321);
const BOB_UID: Option<u32> = Some(54322);
const PAGES: [&str; 12] = [
    "/",
    "/?colour=state",
    "/queue",
    "/queue?state=finished",
    "/jobs/1",
    "/jobs/2",
    "/jobs/3",
    "/jobs/2/topology.svg",
    "/nodes/n1",
    "/nodes/n1/topology.svg",
    "/utilisation",
    "/find?q=2",
];

pub fn gpu_hello() -> v1::Hello {
    let machine = skerry_topology::builtin("dgx-a100").unwrap();
    v1::Hello { machine: Machine { memory: Megabytes(1 << 20), ..machine }.to_wire(), ..hello(&[]) }
}

/// Every text in it is `text`.
pub fn gpu_job(text: &str, gpus: u64) -> v1::SubmitRequest {
    let resources =
        Resources { gpus_per_job: Some(GresRequest::gpus(None, gpus)), ..Resources::default() };
    let mut spec =
        JobSpec { name: text.into(), comment: text.into(), resources: resources.into(), ..spec() };
    (spec.process.command, spec.process.work_dir) = (text.into(), format!("/{text}").into());
    spec.process.arguments = vec![format!("--password={text}").into()];
    v1::SubmitRequest { spec: spec.to_wire(), ..job("a") }
}

/// Of Alice's jobs, 1 has ended, 2 runs on 6 GPUs and 3 waits. Bob's job 4 has one GPU, and the last is out.
async fn busy(text: &str, hidden: &[Private]) -> (Cluster, Agent) {
    let cluster = Cluster::with(|settings, folder| {
        switch_on(settings, folder);
        settings.private_data.extend(hidden);
    })
    .await;
    let mut agent = Agent::open(&cluster, gpu_hello()).await.unwrap();
    let update = HealthUpdate {
        nodes: "n1".parse().unwrap(),
        parts: vec![Part::Gpu(7)],
        reason: Some(Text::from(format!("fault {}", text.replace("secret", "")))),
        requeue: false,
    };
    let request = v1::UpdateHealthRequest { request_key: fresh_key(), update: update.to_wire() };
    cluster.client().update_health(request).await.unwrap();
    let mut client = ControllerClient::new(Credentials::enrol(&cluster, "n1").await.channel());
    client.submit(by(ALICE, gpu_job(text, 1))).await.unwrap();
    let (first, _) = agent.launch().await;
    agent.finish(first, 0).await;
    client.wait_job(v1::WaitJobRequest { job: 1 }).await.unwrap();
    client.submit(by(ALICE, gpu_job(text, 6))).await.unwrap();
    client.submit(by(ALICE, v1::SubmitRequest { hold: true, ..gpu_job(text, 8) })).await.unwrap();
    client.submit(by(BOB, gpu_job("bobs", 1))).await.unwrap();
    (cluster, agent)
}

#[tokio::test]
async fn the_pages_tell_how_things_stand() {
    let (cluster, _agent) = busy("training", &[]).await;
    let browser = Browser::of(&cluster, None).await;
    let map = browser.get("/").await;
    map.check(200, "<b>88%</b> 7 of 8");
    map.check(200, "0 free, 1 out of service");
    let squares = |class| map.body.matches(&format!("<a class=\"gpu {class}\"")).count();
    assert_eq!(["c0", "c1", "bad", "free"].map(squares), [6, 1, 1, 0]);
    for (path, status, part) in [
        ("/queue", 200, "JobHeldUser<span class=\"faint\"> · held by its owner"),
        ("/jobs/1", 200, "completed"),
        ("/jobs/2", 200, "training --password=training"),
        ("/jobs/2/topology.svg", 200, "Job 2 (54321): GPUs "),
        ("/nodes/n1", 200, "fault training"),
        ("/jobs/5", 404, "There is no job 5"),
        ("/jobs/%FF", 404, "There is no job"),
        ("/jobs/3/topology.svg", 404, "no such node"),
        ("/nodes/n9", 404, "There is no node n9"),
    ] {
        browser.get(path).await.check(status, part);
    }
    for (query, expected) in [
        ("", "3 2 4"),
        ("state=running", "2 4"),
        ("state=finished", "1"),
        ("state=finished&user=54322", ""),
        ("reason=JobHeldUser", "3"),
        ("q=+AINi&node=n1&page=99", "2"),
        ("user=54322&partition=main&page=-1", "4"),
    ] {
        assert_eq!(
            browser.get(&format!("/queue?{query}")).await.jobs().join(" "),
            expected,
            "{query}"
        );
    }
    for (wanted, place) in [("n1", "/nodes/n1"), ("1", "/jobs/1"), ("a+b", "/queue?q=a%20b")] {
        assert_eq!(browser.get(&format!("/find?q={wanted}")).await.header("location"), place);
    }
}

#[tokio::test]
async fn users_text_stays_text() {
    let (cluster, _agent) = busy("<script>\"'&lt;\u{202e}\n", &[]).await;
    let browser = Browser::of(&cluster, None).await;
    let query = "%22%3E%3Cscript%3E";
    let echoes = ["/queue?q=", "/queue?state=", "/?user=", "/jobs/", "/nodes/"]
        .map(|it| format!("{it}{query}"));
    for path in PAGES.into_iter().chain(echoes.iter().map(String::as_str)) {
        let body = browser.get(path).await.body;
        assert!(!body.contains("<script") && !body.contains('\u{202e}'), "{path}: {body}");
    }
    for path in ["/", "/queue", "/jobs/1", "/jobs/3", "/nodes/n1"] {
        browser.get(path).await.check(200, r"&lt;script&gt;&quot;'&amp;lt;\u{202e}\n");
    }
}

#[tokio::test]
async fn private_jobs_show_on_no_page() {
    let (cluster, _agent) = busy("secret", &[Private::Jobs]).await;
    let bob = Browser::of(&cluster, BOB_UID).await;
    for path in PAGES.into_iter().chain(["/jobs/4", "/jobs/4/topology.svg", "/queue?q=sec"]) {
        let reply = bob.get(path).await;
        let signs = ["secret", "54321", "JobHeldUser"];
        assert!(!signs.iter().any(|sign| reply.body.contains(sign)), "{path}: {reply:?}");
    }
    for id in [1, 2, 3, 99] {
        bob.get(&format!("/jobs/{id}")).await.check(404, &format!("There is no job {id}."));
    }
    assert_eq!(bob.get("/").await.body.matches("<a class=\"gpu others\"").count(), 6);
    for (uid, expected) in [(BOB_UID, "4"), (ALICE_UID, "3 2"), (Some(0), "3 2 4"), (None, "3 2 4")]
    {
        assert_eq!(Browser::of(&cluster, uid).await.get("/queue").await.jobs().join(" "), expected);
    }
}

#[tokio::test]
async fn arguments_are_for_the_owner_and_other_kinds_hide_their_own_parts() {
    let (cluster, _agent) =
        busy("x", &[Private::Events, Private::Partitions, Private::Usage]).await;
    let (alice, bob) =
        (Browser::of(&cluster, ALICE_UID).await, Browser::of(&cluster, BOB_UID).await);
    let all = Browser::of(&cluster, None).await;
    for (path, part, allowed) in [
        ("/jobs/2", "--password", &alice),
        ("/jobs/2", "GPUs busy", &alice),
        ("/jobs/1", "completed", &alice),
        ("/nodes/n1", "Health history", &all),
        ("/nodes/n1", "Partitions", &all),
        ("/", "Partitions", &all),
        ("/utilisation", "<h1>Utilisation", &all),
    ] {
        allowed.get(path).await.check(200, part);
        assert!(!bob.get(path).await.body.contains(part), "{path}: {part}");
    }

    let (cluster, _agent) = busy("x", &[Private::Nodes]).await;
    let bob = Browser::of(&cluster, BOB_UID).await;
    for path in
        ["/nodes/n1", "/nodes/n9", "/nodes/n1/topology.svg", "/jobs/4/topology.svg", "/utilisation"]
    {
        bob.get(path).await.check(403, "PrivateData shows nodes only to");
    }
    assert_eq!(bob.get("/").await.header("location"), "/queue");
    bob.get("/jobs/4").await.check(200, "n1");
}

#[tokio::test]
async fn every_page_needs_a_token() {
    let cluster = Cluster::with(switch_on).await;
    let browser = Browser::of(&cluster, None).await;
    for path in PAGES {
        browser.send(&format!("GET {path}"), "", "").await.check(401, "needs a token");
    }
}

#[tokio::test]
async fn long_lists_come_in_pages() {
    let (cluster, _agent) = busy("x", &[]).await;
    let browser = Browser::of(&cluster, None).await;
    for _ in 0..120 {
        cluster.submit(v1::SubmitRequest { hold: true, ..gpu_job("many", 1) }).await.unwrap();
    }
    let ids = |range: std::ops::RangeInclusive<u32>| Vec::from_iter(range.map(|id| id.to_string()));
    let first = browser.get("/queue?q=many").await;
    first.check(200, "href=\"/queue?page=2&amp;q=many\">Next");
    assert_eq!(first.jobs(), ids(5..=104));
    assert_eq!(browser.get("/queue?page=2&q=many").await.jobs(), ids(105..=124));

    cluster.control(&ids(5..=124).join(","), JobAction::Cancel).await.unwrap();
    let newest = browser.get("/queue?state=finished").await;
    newest.check(200, "href=\"/queue?before=25&amp;state=finished\">Older");
    let older = browser.get("/queue?before=25&state=finished").await.jobs();
    assert_eq!((newest.jobs().len(), older.len(), &*older[0], &*older[20]), (100, 21, "24", "1"));
}
