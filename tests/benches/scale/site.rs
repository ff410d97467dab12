//! The real controller, set up as a large shared cluster, and the ways to call it.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use rcgen::{CertificateParams, KeyPair};
use skerry_model::{Accounts, BookEdit};
use skerry_proto::dial::{RunDir, connect_unix};
use skerry_proto::v1::agents_client::AgentsClient;
use skerry_proto::v1::controller_client::ControllerClient;
use skerry_proto::{CONTROLLER_TLS_NAME, MAX_MESSAGE_BYTES, Wire, v1};
use tempfile::TempDir;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};

use crate::common::{Daemon, free_port, fresh_key, skerry};

pub const USERS: u32 = 1000;
pub const FIRST_UID: u32 = 60_000;
const ACCOUNTS: u32 = 50;
/// Nodes under a leaf switch, and leaves under a spine.
const FAN_OUT: usize = 32;
/// The controller runs in the environment that this gives it.
const UNIT: &str = include_str!("../../../deploy/systemd/skerry-controller.service");

pub type Client = ControllerClient<Channel>;

pub struct Site {
    pub controller: Daemon,
    pub nodes: usize,
    key: KeyPair,
    folder: TempDir,
}

pub fn node_name(index: usize) -> String {
    format!("n{index}")
}

fn topology(nodes: usize) -> String {
    let level = |own: &str, key: &str, below: &str, count: usize| {
        let line = |number: usize| {
            let (first, last) = (number * FAN_OUT, count.min((number + 1) * FAN_OUT) - 1);
            format!("SwitchName={own}{number} {key}={below}[{first}-{last}]\n")
        };
        String::from_iter((0..count.div_ceil(FAN_OUT)).map(line))
    };
    let leaves = nodes.div_ceil(FAN_OUT);
    level("leaf", "Nodes", "n", nodes)
        + &level("spine", "Switches", "leaf", leaves)
        + &level("core", "Switches", "spine", leaves.div_ceil(FAN_OUT))
}

impl Site {
    pub async fn start(nodes: usize) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (root, port, last) = (folder.path().display(), free_port(), nodes - 1);
        let settings = format!(
            "SlurmctldHost=head(127.0.0.1) SlurmctldPort={port} StateSaveLocation={root}
             SlurmctldDebug=error MaxArraySize=1000001 DefCpuPerGPU=8 DefMemPerCPU=1024
             TopologyPlugin=topology/tree SchedulerType=sched/backfill
             AccountingStorageEnforce=associations,limits,qos AccountingStorageTRES=gres/gpu
             PriorityType=priority/multifactor PriorityWeightFairshare=10000 PriorityWeightAge=1000
             NodeName=n[0-{last}] Pretend=YES Hardware=dgx-a100
             PartitionName=main Nodes=ALL Default=YES MaxTime=7-0 DefaultTime=60\n"
        );
        std::fs::write(folder.path().join("slurm.conf"), settings).unwrap();
        std::fs::write(folder.path().join("topology.conf"), topology(nodes)).unwrap();
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        let site = Self { controller: Self::start_controller(&folder), nodes, key, folder };
        site.open_accounts().await;
        site
    }

    fn start_controller(folder: &TempDir) -> Daemon {
        let mut command = skerry(&folder.path().join("run"));
        let variables = UNIT.lines().filter_map(|line| line.strip_prefix("Environment="));
        command.envs(variables.filter_map(|variable| variable.split_once('=')));
        command.args(["controller", "--config"]).arg(folder.path().join("slurm.conf"));
        Daemon::start(&mut command, &folder.path().join("log"))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// As the user who runs the benchmark, once the controller answers.
    pub async fn socket(&self) -> Channel {
        let (socket, began) = (RunDir(self.path("run")).controller_socket(), Instant::now());
        loop {
            if let Ok(channel) = connect_unix(&socket).await
                && Client::new(channel.clone()).ping(v1::PingRequest {}).await.is_ok()
            {
                return channel;
            }
            let log = || std::fs::read_to_string(self.path("log")).unwrap();
            assert!(began.elapsed() < Duration::from_secs(120), "no answer: {}", log());
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    /// From `kill -9` until it answers.
    pub async fn time_restart(&mut self) -> Duration {
        let began = Instant::now();
        self.controller.kill();
        self.controller = Self::start_controller(&self.folder);
        self.socket().await;
        began.elapsed()
    }

    /// Every start is judged against these limits, and few are held back by them.
    async fn open_accounts(&self) {
        let (empty, mut book) = (Accounts::default(), Accounts::default());
        let gpus = self.nodes * 8 / 4;
        for account in 0..ACCOUNTS {
            let name = format!("team{account}");
            let id = book.add_account(&name, "root").unwrap();
            book.edit_association(id, |it| {
                it.limits.grp_tres = format!("gres/gpu={gpus}").parse().unwrap();
                it.limits.max_jobs = Some(1000);
            });
            for user in (account..USERS).step_by(ACCOUNTS as usize) {
                book.add_user(&(FIRST_UID + user).to_string(), &name, None).unwrap();
            }
        }
        let edit = BookEdit { changes: book.changes_since(&empty), ..BookEdit::default() };
        let request = v1::EditAccountsRequest {
            request_key: fresh_key(),
            edit: edit.to_wire(),
            is_trial: false,
        };
        Client::new(self.socket().await).edit_accounts(request).await.unwrap();
    }

    /// Enrols the nodes, and gives each one's way to the TLS port.
    pub async fn enrol(&self) -> Vec<Endpoint> {
        let request = CertificateParams::default().serialize_request(&self.key).unwrap();
        let (signing_request, key) = (request.pem().unwrap(), self.key.serialize_pem());
        let (client, mut endpoints) = (AgentsClient::new(self.socket().await), Vec::new());
        for first in (0..self.nodes).step_by(256) {
            let ask = |index| {
                let (mut client, signing_request) = (client.clone(), signing_request.clone());
                let request = v1::EnrolRequest { node: node_name(index), signing_request };
                tokio::spawn(async move { client.enrol(request).await.unwrap().into_inner() })
            };
            for answer in Vec::from_iter((first..self.nodes.min(first + 256)).map(ask)) {
                let v1::EnrolResponse { certificate, authority, address } = answer.await.unwrap();
                let tls = ClientTlsConfig::new()
                    .domain_name(CONTROLLER_TLS_NAME)
                    .ca_certificate(Certificate::from_pem(authority))
                    .identity(Identity::from_pem(certificate, &key));
                let endpoint = Endpoint::from_shared(format!("https://{address}")).unwrap();
                endpoints.push(endpoint.tcp_nodelay(true).tls_config(tls).unwrap());
            }
        }
        endpoints
    }
}

/// A connection on which a node vouches for users, as a login node does.
pub async fn login(node: &Endpoint) -> Client {
    let channel = skerry_proto::relay::roomy(node.clone()).connect().await.unwrap();
    Client::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES)
}
