//! What sacct needs to know of the cluster besides its jobs.

use skerry_model::{Accounts, Association, Job, JobView, Partition, Resource, Text, Tres};

use crate::client::{CallError, Client};
use crate::slurm::display::job as show;
use crate::slurm::table::comma_list;

/// What costs a further call, and so is fetched only for the fields and filters that use it.
#[derive(Clone, Copy)]
pub struct Needs {
    pub accounts: bool,
    pub partitions: bool,
}

#[derive(Default)]
pub struct Site {
    pub cluster: String,
    /// `AccountingStorageTRES`.
    pub tracked: Vec<Resource>,
    /// `AccountingStoreFlags`.
    pub store_flags: String,
    pub accounts: Option<Accounts>,
    pub partitions: Vec<Partition>,
}

impl Site {
    pub fn ask(client: &mut Client, needs: Needs) -> Result<Self, CallError> {
        let mut site = Self::default();
        for setting in client.settings()?.settings {
            match setting.key.as_str() {
                "ClusterName" => site.cluster = setting.value,
                "AccountingStoreFlags" => site.store_flags = setting.value,
                "AccountingStorageTRES" => {
                    site.tracked = comma_list(&setting.value).flat_map(str::parse).collect();
                }
                _ => {}
            }
        }
        if needs.accounts {
            site.accounts = Some(client.accounts()?.accounts);
        }
        if needs.partitions {
            site.partitions = client.cluster()?.partitions;
        }
        Ok(site)
    }

    pub fn has_flag(&self, flag: &str) -> bool {
        comma_list(&self.store_flags).any(|listed| listed == flag)
    }

    pub fn comment(&self, job: &Job) -> Text {
        if self.has_flag("job_comment") { job.spec.comment.clone() } else { Text::default() }
    }

    pub fn tracked_of<'a>(&self, tres: &'a Tres) -> impl Iterator<Item = (&'a Resource, u64)> {
        tres.iter().filter(|(resource, _)| self.tracked.contains(resource))
    }

    /// Billed as its first partition would bill it today.
    pub fn requested(&self, view: &JobView) -> Tres {
        let tres = Tres::requested(view.requested, &view.job.spec.resources);
        match self.partitions.iter().find(|it| view.job.partitions().first() == Some(&it.name)) {
            Some(partition) => partition.billed(tres),
            None => tres,
        }
    }

    pub fn association(&self, job: &Job) -> Option<&Association> {
        show::association(job, self.accounts.as_ref()?)
    }

    pub fn qos_id(&self, job: &Job) -> Option<u32> {
        Some(self.accounts.as_ref()?.qos(str::from_utf8(job.spec.qos.as_bytes()).ok()?)?.id.0)
    }
}
