//! The table of reports.

use crate::slurm::failure::{Failure, Line, Outcome};
use crate::slurm::keyword::Keyword;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Utilization,
    AccountsByUser,
    AccountsByQos,
    UsersByAccount,
    UsersByWckey,
    WckeysByUser,
    TopUsers,
    Sizes(Label),
}

/// What a row of job sizes stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Label {
    Account,
    Wckey,
    Both,
}

pub struct Report {
    family: Keyword,
    name: Keyword,
    pub kind: Kind,
    pub title: &'static str,
    /// The usual fields. The resource's name and energy take turns, by whether `-T` is given.
    pub format: &'static str,
}

const fn report(
    [family, name]: [&'static str; 2],
    kind: Kind,
    title: &'static str,
    format: &'static str,
) -> Report {
    Report { family: Keyword(family), name: Keyword(name), kind, title, format }
}

const CLUSTER: &str = "cl|uster";
const JOB: &str = "j|ob";

#[rustfmt::skip]
const REPORTS: &[Report] = &[
    report([CLUSTER, "AccountUtilizationByU|ser"], Kind::AccountsByUser, "Cluster/Account/User Utilization",
        "Cluster,Accounts,Login,Proper,TresName,Used,Energy"),
    report([CLUSTER, "AccountUtilizationByQ|OS"], Kind::AccountsByQos, "Cluster/Account/QOS Utilization",
        "Cluster,Accounts,QOS,TresName,Used,Energy"),
    report([CLUSTER, "UserUtilizationByA|ccount"], Kind::UsersByAccount, "Cluster/User/Account Utilization",
        "Cluster,Login,Proper,Accounts,TresName,Used,Energy"),
    report([CLUSTER, "UserUtilizationByW|ckey"], Kind::UsersByWckey, "Cluster/User/WCKey Utilization",
        "Cluster,Login,Proper,WCKey,TresName,Used"),
    report([CLUSTER, "Ut|ilization"], Kind::Utilization, "Cluster Utilization",
        "Cluster,TresName,Allocated,Down,PlannedDown,Idle,Planned,Reported"),
    report([CLUSTER, "W|CKeyUtilizationByUser"], Kind::WckeysByUser, "Cluster/WCKey/User Utilization",
        "Cluster,WCKey,Login,Proper,TresName,Used"),
    report(["u|ser", "T|opUsage"], Kind::TopUsers, "Users",
        "Cluster,Login,Proper,Accounts,TresName,Used,Energy"),
    report([JOB, "S|izesByAccount"], Kind::Sizes(Label::Account), "Job Sizes", "Cluster,Accounts%9"),
    report([JOB, "SizesByW|ckey"], Kind::Sizes(Label::Wckey), "Job Sizes by Wckey", "Cluster,Wckey"),
    report([JOB, "SizesByAccountA|ndWcKey"], Kind::Sizes(Label::Both), "Job Sizes", "Cluster,Accounts%-20"),
];

/// As they are typed, such as `user TopUsage`.
pub fn names() -> impl Iterator<Item = String> {
    REPORTS.iter().map(|report| format!("{} {}", report.family.name(), report.name.name()))
}

pub fn find(family: &str, name: Option<&str>) -> Outcome<&'static Report> {
    let mut reports = REPORTS.iter().filter(|report| report.family.accepts(family));
    let Some(first) = reports.clone().next() else {
        if Keyword("res|ervation").accepts(family) {
            return Err(Failure::error("reports on reservations are not supported"));
        }
        let failure = Failure::bare(format!("invalid keyword: {family}"));
        return Err(failure.because("the reports are of cluster, job and user"));
    };
    let name =
        name.ok_or_else(|| Failure::bare(format!("too few arguments for keyword:{family}")))?;
    let known = Vec::from_iter(reports.clone().map(|report| format!("\"{}\"", report.name.name())));
    reports.find(|report| report.name.accepts(name)).ok_or_else(|| {
        let known = format!("Valid {} reports are, {}", first.family.name(), known.join(", "));
        Failure::bare(format!("Not valid report {name}")).and(Line::Bare(known))
    })
}
