//! Plain HTTP requests to a test's own dashboard.

use std::path::Path;

use skerry_config::Settings;
use skerry_proto::v1::enrolment_client::EnrolmentClient;
use skerry_proto::{Fingerprint, Secret, Token, v1};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tonic::transport::Channel;

use crate::tests::harness::{Cluster, soon};
use crate::tests::joining::token_request;

pub fn switch_on(settings: &mut Settings, folder: &Path) {
    settings.controller.dashboard.address = Some("127.0.0.1:0".parse().unwrap());
    settings.controller.files.state_dir = Some(folder.into());
    std::fs::create_dir(folder.join("skerry")).unwrap();
}

pub fn viewing(uid: Option<u32>) -> v1::TokenScope {
    let purpose = v1::TokenPurpose::Dashboard.into();
    v1::TokenScope { purpose, uid, gid: uid.unwrap_or(0), ..Default::default() }
}

pub struct Browser {
    pub address: String,
    pub token: Token,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Browser {
    pub async fn of(cluster: &Cluster, uid: Option<u32>) -> Self {
        Self::through(cluster.socket.clone(), uid, None).await
    }

    pub async fn through(socket: Channel, uid: Option<u32>, lifetime: Option<u64>) -> Self {
        let secret = Secret::random().unwrap();
        let request = v1::CreateTokenRequest { lifetime, ..token_request(viewing(uid), &secret) };
        let made = EnrolmentClient::new(socket).create_token(request).await.unwrap().into_inner();
        let authority = Fingerprint::from_bytes(&made.authority_fingerprint).unwrap();
        let address = made.dashboard_url.split_once("://").unwrap().1.into();
        Self { address, token: Token { secret, authority } }
    }

    pub async fn get(&self, path: &str) -> Reply {
        let bearer = format!("Authorization: Bearer {}\r\n", self.token.reveal());
        self.send(&format!("GET {path}"), &bearer, "").await
    }

    pub async fn send(&self, line: &str, headers: &str, body: &str) -> Reply {
        exchange(TcpStream::connect(&self.address).await.unwrap(), line, headers, body).await
    }
}

pub async fn exchange(
    mut socket: impl AsyncRead + AsyncWrite + Unpin,
    line: &str,
    headers: &str,
    body: &str,
) -> Reply {
    let fixed = format!("Host: localhost\r\nConnection: close\r\nContent-Length: {}", body.len());
    let request = format!("{line} HTTP/1.1\r\n{fixed}\r\n{headers}\r\n{body}");
    socket.write_all(request.as_bytes()).await.unwrap();
    let mut text = String::new();
    soon(socket.read_to_string(&mut text)).await.unwrap();
    let (head, body) = text.split_once("\r\n\r\n").unwrap();
    Reply { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
}

impl Reply {
    pub fn header(&self, name: &str) -> &str {
        let mut values =
            self.head.lines().filter_map(|it| it.strip_prefix(name)?.strip_prefix(": "));
        values.next().unwrap_or_default()
    }

    /// The ids in a table of jobs.
    pub fn jobs(&self) -> Vec<String> {
        let rows = self.body.split("<tr><td><a href=\"/jobs/").skip(1);
        rows.map(|row| row.split('"').next().unwrap().into()).collect()
    }

    #[track_caller]
    pub fn check(&self, status: u16, part: &str) {
        assert!(self.status == status && self.body.contains(part), "no {part:?} in {self:?}");
    }
}
