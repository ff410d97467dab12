//! Tokens, cookies and connections.

use std::sync::Arc;

use skerry_proto::{Secret, v1};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use super::browser::{Browser, exchange, switch_on, viewing};
use crate::tests::harness::{Cluster, eventually, fresh_key, refusal, soon};
use crate::tests::joining::{join_request, scope, token_request};

#[tokio::test]
async fn it_is_off_until_it_is_configured() {
    let cluster = Cluster::start().await;
    let request = token_request(viewing(None), &Secret::random().unwrap());
    let made = cluster.enrolment().create_token(request).await.unwrap().into_inner();
    assert_eq!(made.dashboard_url, "");
}

#[tokio::test]
async fn a_link_or_a_form_gives_a_cookie_that_lasts_until_the_token_is_revoked() {
    let cluster = Cluster::with(switch_on).await;
    let browser = Browser::of(&cluster, None).await;
    let token = browser.token.reveal();
    browser.send("GET /", "", "").await.check(401, "needs a token");
    browser.send("GET /login?token=guess", "", "").await.check(401, "not a token");

    let linked = browser.send(&format!("GET /login?token={token}"), "", "").await;
    let form = "Content-Type: application/x-www-form-urlencoded\r\n";
    let posted = browser.send("POST /login", form, &format!("token=+{token}%0D%0A")).await;
    assert_eq!((linked.status, linked.header("location")), (303, "/"));
    assert_eq!(linked.header("set-cookie"), posted.header("set-cookie"));
    let (cookie, flags) = linked.header("set-cookie").split_once(';').unwrap();
    assert!(flags.ends_with("HttpOnly; SameSite=Lax"), "{flags}");

    let cookies = format!("Cookie: other=é; {cookie}\r\n");
    let page = browser.send("GET /", &cookies, "").await;
    assert!(page.status == 200 && !page.body.contains(&token), "{page:?}");
    assert!(page.header("content-security-policy").starts_with("default-src 'none'"));
    assert_eq!(browser.send("POST /", &cookies, "").await.status, 405);
    let left = browser.send("POST /logout", &cookies, "").await;
    assert!(left.header("set-cookie").contains("=; Path=/; Max-Age=0"), "{left:?}");

    let revocation = v1::RevokeTokenRequest { request_key: fresh_key(), id: browser.token.id() };
    cluster.enrolment().revoke_token(revocation).await.unwrap();
    browser.send("GET /", &cookies, "").await.check(401, "has been revoked");
    browser.get("/").await.check(401, "has been revoked");
}

#[tokio::test]
async fn a_token_that_has_run_out_opens_nothing() {
    let cluster = Cluster::with(switch_on).await;
    let browser = Browser::through(cluster.socket.clone(), None, Some(1)).await;
    let reply = eventually(async || Some(browser.get("/").await).filter(|it| it.status != 200));
    reply.await.check(401, "has expired");
}

#[tokio::test]
async fn a_token_serves_only_its_own_purpose() {
    let cluster = Cluster::with(switch_on).await;
    let mut browser = Browser::of(&cluster, None).await;
    let joined = cluster.send_join(&browser.token, join_request(&browser.token, "n1")).await;
    let denied = joined.map(drop).unwrap_err();
    assert_eq!(refusal(denied).cause, "the controller knows no such token");
    browser.token = cluster.token(scope("n1")).await;
    browser.get("/").await.check(401, "no such dashboard token");

    for mixed in [
        v1::TokenScope { is_admin: true, ..viewing(None) },
        v1::TokenScope { nodes: "n1".into(), ..viewing(None) },
        v1::TokenScope { uid: Some(7), ..scope("") },
    ] {
        let request = token_request(mixed, &Secret::random().unwrap());
        assert!(cluster.enrolment().create_token(request).await.is_err());
    }
}

#[tokio::test]
async fn idle_connections_give_way_to_new_ones() {
    let cluster = Cluster::with(switch_on).await;
    let (browser, mut idle) = (Browser::of(&cluster, None).await, Vec::new());
    for _ in 0..257 {
        idle.push(TcpStream::connect(&browser.address).await.unwrap());
    }
    assert_eq!(browser.get("/").await.status, 200);
    assert_eq!(soon(idle[0].read(&mut [0])).await.unwrap(), 0);
}

#[tokio::test]
async fn with_a_certificate_it_speaks_tls_and_the_cookie_stays_on_it() {
    let own = rcgen::generate_simple_self_signed(["localhost".to_string()]).unwrap();
    let cluster = Cluster::with(|settings, folder| {
        switch_on(settings, folder);
        let both = folder.join("both.pem");
        let pem = format!("\u{feff}{}{}", own.cert.pem(), own.signing_key.serialize_pem());
        std::fs::write(&both, pem.replace('\n', "\r\n")).unwrap();
        settings.controller.dashboard.certificate = Some(both.clone());
        settings.controller.dashboard.key = Some(both);
    })
    .await;
    let (browser, mut roots) = (Browser::of(&cluster, None).await, RootCertStore::empty());
    roots.add(own.cert.der().clone()).unwrap();
    #[allow(deprecated, reason = "its other provider needs more than a C compiler to build")]
    let provider = Arc::new(tokio_rustls::rustls::crypto::ring::default_provider());
    let config =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config = Arc::new(config.unwrap().with_root_certificates(roots).with_no_client_auth());
    let plain = TcpStream::connect(&browser.address).await.unwrap();
    let socket = TlsConnector::from(config).connect("localhost".try_into().unwrap(), plain).await;
    let line = format!("GET /login?token={}", browser.token.reveal());
    let reply = exchange(socket.unwrap(), &line, "", "").await;
    assert!(reply.header("set-cookie").ends_with("; Secure"), "{reply:?}");
}
