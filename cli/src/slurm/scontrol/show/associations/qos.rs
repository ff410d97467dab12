//! The records of QOS.

use skerry_model::{Limits, Qos, Resource};

use super::counts::{Count, QosCounts, against};
use super::{Filter, Lines, Report, admits, per_job};
use crate::slurm::display::or;

impl Report {
    /// The part of a QOS's record about each account (`PA`) or each user (`PU`).
    fn holders<'a>(
        &self,
        limits: &Limits,
        per: &str,
        holders: impl Iterator<Item = (String, &'a Count)>,
    ) -> Lines {
        let (kind, jobs, submitted, held, minutes) = match per {
            "PA" => (
                "Account",
                limits.max_jobs_per_account,
                limits.max_submit_jobs_per_account,
                &limits.max_tres_per_account,
                &limits.max_tres_run_mins_per_account,
            ),
            _ => (
                "User",
                limits.max_jobs,
                limits.max_submit_jobs,
                &limits.max_tres_per_user,
                &limits.max_tres_run_mins_per_user,
            ),
        };
        let mut lines = vec![format!("{kind} Limits{}", if self.one_line { "=" } else { "" })];
        for (name, count) in holders {
            let (jobs, submitted) =
                (against(jobs, count.running), against(submitted, count.submitted));
            let figures = [
                format!(
                    "MaxJobs{per}={jobs} MaxJobsAccrue{per}=N({}) MaxSubmitJobs{per}={submitted}",
                    count.accruing
                ),
                format!("MaxTRES{per}={}", self.columns.against(held, &count.held())),
                format!(
                    "MaxTRESRunMins{per}={}",
                    self.columns.against(minutes, &count.committed_minutes())
                ),
            ];
            if self.one_line {
                lines.push(format!("{name}={{{}}}", figures.join(" ")));
            } else {
                lines.push(format!("  {name}"));
                lines.extend(figures.map(|figure| format!("    {figure}")));
            }
        }
        if lines.len() == 1 {
            lines.push(format!("{}No {kind}s", if self.one_line { "" } else { "    " }));
        }
        lines
    }

    fn qos(&self, qos: &Qos, filter: &Filter) -> Option<Lines> {
        let (usage, limits, none) =
            (self.qos_usage.get(&qos.id)?, &qos.limits, QosCounts::default());
        let counts = self.counts.qos.get(&qos.id).unwrap_or(&none);
        let [jobs, submitted, resources @ ..] =
            self.group(limits, &counts.all, [&usage.consumed, &usage.committed]);
        let mut lines = vec![
            format!("QOS={}({})", qos.name, qos.id),
            format!("UsageRaw={:.6}", usage.consumed.seconds(&Resource::Billing)),
            format!("{jobs} {submitted}"),
        ];
        lines.extend(resources);
        lines.push(format!("MaxWallPJ={}", or(limits.max_wall, "")));
        lines.extend(per_job(limits));
        lines.extend([
            "MinPrioThresh= ".into(),
            format!("MinTRESPJ={}", limits.min_tres.plain()),
            format!("PreemptMode={}", or(qos.preempt_mode, "OFF")),
            format!("Priority={}", qos.priority),
        ]);
        let accounts = counts.by_account.iter().filter(|(name, _)| admits(&filter.accounts, name));
        lines.extend(self.holders(
            limits,
            "PA",
            accounts.map(|(name, count)| (name.clone(), count)),
        ));
        let users = counts.by_user.iter().filter(|((_, name), _)| admits(&filter.users, name));
        lines.extend(self.holders(
            limits,
            "PU",
            users.map(|((uid, name), count)| (format!("{name}({uid})"), count)),
        ));
        Some(lines)
    }

    pub(super) fn all_qos(&self, filter: &Filter) -> Vec<Lines> {
        let mut wanted =
            Vec::from_iter(self.book.all_qos().filter(|qos| admits(&filter.qos, &qos.name)));
        wanted.sort_by_key(|qos| qos.id);
        wanted.into_iter().filter_map(|qos| self.qos(qos, filter)).collect()
    }
}
