//! The options by which `skerry agent` joins a cluster, and the settings that it starts with.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use skerry_agent::{Address, ConfigCopy, Enrolment, NodeName, Wish};
use skerry_config::Settings;
use skerry_proto::dial::RunDir;

use super::daemon::with_early_logging;

#[derive(clap::Args)]
#[group(id = "joining")]
pub struct Options {
    /// The controller to join, as HOST or HOST:PORT; several are tried in turn. It is remembered
    #[arg(long, value_name = "ADDRESS", value_delimiter = ',')]
    join: Vec<Address>,
    /// Holds a token from `skerry token create`, which is used only when the node has to join
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Join as a login node, which passes on commands and runs no jobs. It is remembered
    #[arg(long)]
    login: bool,
    /// Where a joined node keeps its key and the configuration [default: /var/lib/skerry/agent/NAME]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
}

pub struct Start {
    pub settings: Settings,
    pub name: NodeName,
    pub enrolment: Option<Enrolment>,
}

/// The controller reports what is unsupported, once for the cluster.
fn load(file: Option<PathBuf>) -> Result<Settings> {
    Ok(skerry_config::load(file.as_deref())?.settings)
}

impl Options {
    pub fn start(&self, config: Option<&Path>, node: Option<&str>) -> Result<Start> {
        // A shell inside a job has SLURM_CONF name the agent's own copy.
        let own_file =
            skerry_config::named(config).filter(|it| *it != RunDir::for_daemon().configuration());
        let own = own_file.map(|file| load(Some(file))).transpose()?;
        let own_spool = own.as_ref().map(|own| spool_of(own, node)).transpose()?.flatten();
        let enrolment = settle(Wish {
            addresses: self.join.clone(),
            token_file: self.token_file.clone(),
            node: node.map(Into::into),
            is_login: self.login,
            folder: self.state_dir.clone().or(own_spool),
            has_own_configuration: own.is_some(),
        })?;
        let copy = enrolment.as_ref().and_then(|it| it.copy.as_ref()).map(ConfigCopy::main_file);
        let file = || copy.or_else(|| skerry_config::locate(config));
        let mut settings = own.map_or_else(|| load(file()), Ok)?;
        if let Some(folder) = &self.state_dir {
            if enrolment.is_none() {
                bail!("no node has joined in {}: give --join and --token-file", folder.display());
            }
            settings.agent.files.state_dir.get_or_insert_with(|| folder.clone());
        }
        let node = enrolment.as_ref().map(Enrolment::node).or(node);
        let name = NodeName::choose(node, &settings.nodes)?;
        Ok(Start { settings, name, enrolment })
    }
}

fn spool_of(settings: &Settings, node: Option<&str>) -> Result<Option<PathBuf>> {
    let name = NodeName::choose(node, &settings.nodes)?;
    let pattern = settings.agent.files.state_dir.as_ref();
    Ok(pattern.map(|pattern| skerry_config::expand_path(pattern, &name.node, &name.host)))
}

fn settle(wish: Wish) -> Result<Option<Enrolment>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let settled = with_early_logging(|| runtime.block_on(Enrolment::settle(wish)));
    // A name lookup that hangs must not hold up the error.
    runtime.shutdown_background();
    settled
}
