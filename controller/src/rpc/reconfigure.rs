//! Reading slurm.conf again, and changing a few settings without it.

use std::sync::Arc;

use skerry_config::{DaemonFiles, Settings};
use skerry_model::{Refusal, RefusalCode};
use skerry_proto::{Wire, v1};
use tonic::Status;

use super::{Services, refuse};
use crate::view::{Site, Tuning};
use crate::writer::Command;
use crate::{load_settings, off_thread};

impl Services {
    pub(super) async fn read_settings_again(&self) -> Result<(), Status> {
        let old = self.view().site.settings.clone();
        let site = off_thread(move || reread(&old).map(Site::new)).await.map_err(refuse)?;
        self.users.forget();
        self.writer.ask(|reply| Command::Reconfigure(Arc::new(site), reply)).await?;
        self.helm.note_settings(&self.view().site.settings);
        self.helm.set_log_level(self.view().site.settings.controller.files.log_level);
        tracing::info!("the configuration was read again");
        Ok(())
    }

    pub(super) async fn tune_settings(&self, request: v1::TuneRequest) -> Result<(), Status> {
        let log_level = request.log_level.as_deref().map(skerry_config::log_level).transpose();
        let log_level = log_level.map_err(|it| refuse(RefusalCode::InvalidArgument.because(it)))?;
        let dampening: Option<u16> = Wire::from_wire(request.dampening)?;
        if dampening == Some(0) {
            return Err(refuse(RefusalCode::InvalidArgument.because("the least factor is 1")));
        }
        self.writer.ask(|reply| Command::Tune(Tuning { log_level, dampening }, reply)).await?;
        log_level.into_iter().for_each(|level| self.helm.set_log_level(level));
        Ok(())
    }
}

pub fn reread(old: &Settings) -> Result<Settings, Refusal> {
    let Some(source) = &old.source else { return Ok(old.clone()) };
    let mut new = load_settings(source).map_err(|error| {
        tracing::warn!("the old configuration stays in force: {error}");
        let refusal = RefusalCode::InvalidArgument.because("the old configuration stays in force");
        refusal.with_detail(error.to_string())
    })?;
    let (was, is) = (&old.controller, &mut new.controller);
    let files = DaemonFiles { log_level: is.files.log_level, ..was.files.clone() };
    if (&was.hosts, was.port, &files) != (&is.hosts, is.port, &is.files) {
        tracing::warn!(
            "changes to SlurmctldHost, SlurmctldPort, SlurmctldLogFile, \
             SlurmctldPidFile and StateSaveLocation wait for the next start"
        );
        (is.hosts, is.port, is.files) = (was.hosts.clone(), was.port, files);
    }
    is.own_host = was.own_host;
    if was.etcd != is.etcd {
        tracing::warn!("changes to the Etcd keys wait for the next start");
        is.etcd = was.etcd.clone();
    }
    if was.dashboard != is.dashboard {
        tracing::warn!("changes to the Dashboard keys wait for the next start");
        is.dashboard = was.dashboard.clone();
    }
    Ok(new)
}
