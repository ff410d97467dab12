//! The one table of who may call what. A call that has no row is refused.

use skerry_model::{AdminLevel, Caller, Gid, Refusal, RefusalCode, Uid};

use super::{NodeIdentity, Role};
use crate::view::Site;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Who {
    /// Any user of the socket, and any member.
    Anyone,
    /// A user for whom the kernel or a node vouches. The call itself checks whose job it is.
    User,
    /// Likewise, for what runs or writes as a job's owner. A level from the book counts for nothing.
    Owner,
    /// Or an administrator.
    Operator,
    Administrator,
    /// Also a node in its own name. The call itself checks that it only drains itself.
    AdministratorOrNode,
    /// Root or the controller's user, through the controller's socket.
    Keeper,
    Node,
    /// Whoever reaches the TLS port, with or without a certificate. The call itself checks a token.
    Newcomer,
}

const ACCESS: &[(&str, Who)] = &[
    ("/skerry.v1.Controller/Ping", Who::Anyone),
    ("/skerry.v1.Controller/Submit", Who::User),
    ("/skerry.v1.Controller/TestSubmit", Who::User),
    ("/skerry.v1.Controller/ExplainJob", Who::User),
    ("/skerry.v1.Controller/ListJobs", Who::Anyone),
    ("/skerry.v1.Controller/WaitJob", Who::Anyone),
    ("/skerry.v1.Controller/WatchJobs", Who::Anyone),
    ("/skerry.v1.Controller/WatchQueue", Who::Anyone),
    ("/skerry.v1.Controller/ControlJobs", Who::User),
    ("/skerry.v1.Controller/GetScript", Who::User),
    ("/skerry.v1.Controller/GetEnvironment", Who::User),
    ("/skerry.v1.Controller/ReadHistory", Who::Anyone),
    ("/skerry.v1.Controller/AttendJob", Who::Owner),
    ("/skerry.v1.Controller/Relinquish", Who::Owner),
    ("/skerry.v1.Controller/CreateStep", Who::Owner),
    ("/skerry.v1.Controller/AttendStep", Who::Owner),
    ("/skerry.v1.Controller/ControlStep", Who::User),
    ("/skerry.v1.Controller/ReachJob", Who::Owner),
    ("/skerry.v1.Controller/GetAccounts", Who::Anyone),
    ("/skerry.v1.Controller/EditAccounts", Who::User),
    ("/skerry.v1.Controller/DescribeCluster", Who::Anyone),
    ("/skerry.v1.Controller/DescribeMachine", Who::Anyone),
    ("/skerry.v1.Controller/ListShares", Who::Anyone),
    ("/skerry.v1.Controller/ListQosUsage", Who::Anyone),
    ("/skerry.v1.Controller/ListPriorities", Who::Anyone),
    ("/skerry.v1.Controller/GetStatistics", Who::Anyone),
    ("/skerry.v1.Controller/ResetStatistics", Who::Operator),
    ("/skerry.v1.Controller/GetSettings", Who::Anyone),
    ("/skerry.v1.Controller/DescribeFabric", Who::Anyone),
    ("/skerry.v1.Controller/UpdateNodes", Who::AdministratorOrNode),
    ("/skerry.v1.Controller/UpdateHealth", Who::Administrator),
    ("/skerry.v1.Controller/ListHealth", Who::Anyone),
    ("/skerry.v1.Controller/UpdatePartition", Who::Administrator),
    ("/skerry.v1.Controller/ChangeReservation", Who::Operator),
    ("/skerry.v1.Controller/Reconfigure", Who::Administrator),
    ("/skerry.v1.Controller/CreateNodes", Who::Administrator),
    ("/skerry.v1.Controller/GetConfigText", Who::Anyone),
    ("/skerry.v1.Controller/Tune", Who::Administrator),
    ("/skerry.v1.Controller/Shutdown", Who::Administrator),
    ("/skerry.v1.Controller/Takeover", Who::Administrator),
    ("/skerry.v1.Controller/Backup", Who::Keeper),
    ("/skerry.v1.Agents/Enrol", Who::Keeper),
    ("/skerry.v1.Agents/Session", Who::Node),
    ("/skerry.v1.Enrolment/Join", Who::Newcomer),
    ("/skerry.v1.Enrolment/Renew", Who::Node),
    ("/skerry.v1.Enrolment/GetConfiguration", Who::Node),
    ("/skerry.v1.Enrolment/CreateToken", Who::Keeper),
    ("/skerry.v1.Enrolment/ListTokens", Who::Administrator),
    ("/skerry.v1.Enrolment/RevokeToken", Who::Administrator),
    ("/skerry.v1.Enrolment/ListMembers", Who::Administrator),
    ("/skerry.v1.Enrolment/RemoveMembers", Who::Administrator),
    ("/grpc.health.v1.Health/Check", Who::Anyone),
    ("/grpc.health.v1.Health/Watch", Who::Anyone),
    ("/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", Who::Anyone),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct User {
    /// To the scheduler, an operator is an administrator too.
    pub caller: Caller,
    pub gid: Gid,
    pub level: AdminLevel,
}

/// Who is behind a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Identity {
    /// Through the socket of the controller or of a standby, as the kernel says.
    Local(User),
    /// Through a node that may vouch for them.
    Vouched(User),
    /// A node's agent, or an administrator on a node that may not vouch for one.
    Node(NodeIdentity),
}

fn user(site: &Site, uid: Uid, gid: Gid) -> User {
    let is_admin = site.is_admin(uid);
    let level = if is_admin { AdminLevel::Administrator } else { AdminLevel::None };
    User { caller: Caller { uid, is_admin }, gid, level }
}

fn who_may_call(path: &str) -> Option<Who> {
    ACCESS.iter().find(|(known, _)| *known == path).map(|(_, who)| *who)
}

/// Whether the call is open, on the TLS port, to a caller that has no identity.
pub fn is_for_newcomers(path: &str) -> bool {
    who_may_call(path) == Some(Who::Newcomer)
}

impl Identity {
    pub fn local(site: &Site, uid: Uid, gid: Gid) -> Self {
        Self::Local(user(site, uid, gid))
    }

    /// `header` is the value of [`skerry_proto::CALLER_HEADER`].
    pub fn remote(site: &Site, node: NodeIdentity, header: Option<&[u8]>) -> Result<Self, Refusal> {
        if header.is_none() && node.role != Role::Controller {
            return Ok(Self::Node(node));
        }
        let header = header.unwrap_or_default();
        // To the kernel, the highest id means "leave the id as it is".
        let id = |text: &str| skerry_model::parse_number(text).ok().filter(|&id| id != u32::MAX);
        let named = str::from_utf8(header).ok().and_then(|text| text.split_once(':'));
        let named = named.and_then(|(uid, gid)| Some(user(site, Uid(id(uid)?), Gid(id(gid)?))));
        let named = named.ok_or_else(|| {
            RefusalCode::InvalidUser.because("the caller is not named as uid:gid")
        })?;
        if node.role == Role::Controller {
            return Ok(Self::Local(named));
        }
        let is_ordinary = !named.caller.is_admin && named.gid != Gid(0);
        let is_trusted = is_ordinary || node.role == Role::AdminHost;
        Ok(if is_trusted { Self::Vouched(named) } else { Self::Node(node) })
    }

    pub fn user(&self) -> Option<User> {
        match self {
            Self::Local(user) | Self::Vouched(user) => Some(*user),
            Self::Node(_) => None,
        }
    }

    /// An operator or an administrator.
    pub fn is_admin(&self) -> bool {
        self.level() >= AdminLevel::Operator
    }

    pub fn level(&self) -> AdminLevel {
        self.user().map_or(AdminLevel::None, |user| user.level)
    }

    /// Gives a user their level from the account book, unless that call came `through` a node that
    /// may vouch only for ordinary users.
    pub fn promote(&mut self, level: AdminLevel, path: &str, through: Option<&NodeIdentity>) {
        let is_trusted = through.is_none_or(|node| node.role != Role::Node);
        if let Self::Local(user) | Self::Vouched(user) = self
            && is_trusted
            && who_may_call(path) != Some(Who::Owner)
        {
            user.level = user.level.max(level);
            user.caller.is_admin = user.level >= AdminLevel::Operator;
        }
    }

    pub fn may_call(&self, path: &str, site: &Site) -> Result<(), Refusal> {
        use RefusalCode::{AccessDenied, InvalidUser};
        let Some(who) = who_may_call(path) else {
            return Err(AccessDenied.because("this controller offers no such call"));
        };
        match (who, self) {
            (Who::Anyone, _)
            | (Who::User | Who::Owner, Self::Local(_) | Self::Vouched(_))
            | (Who::Node | Who::AdministratorOrNode, Self::Node(_)) => Ok(()),
            (Who::Administrator | Who::AdministratorOrNode, _)
                if self.level() == AdminLevel::Administrator =>
            {
                Ok(())
            }
            (Who::Operator, _) if self.is_admin() => Ok(()),
            (Who::Keeper, Self::Local(user)) if site.is_keeper(user.caller.uid) => Ok(()),
            (Who::User | Who::Owner | Who::Operator | Who::Administrator, Self::Node(node)) => {
                Err(InvalidUser.because(format!(
                    "node {} may act only for ordinary users: use the controller's machine",
                    node.name
                )))
            }
            (Who::Administrator | Who::AdministratorOrNode, _) => {
                Err(InvalidUser.because("only an administrator may do this"))
            }
            (Who::Operator, _) => {
                Err(InvalidUser.because("only an operator or an administrator may do this"))
            }
            (Who::Keeper, _) => Err(AccessDenied.because(
                "only root or the controller's user may do this, on the controller's machine",
            )),
            (Who::Newcomer, _) => Err(AccessDenied.because("a machine joins through the TLS port")),
            (Who::Node, _) => Err(AccessDenied.because("only an enrolled node may do this")),
        }
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;
    use skerry_config::Settings;

    use super::*;

    const ORDINARY: &str = "54321:54321";
    const SLURM_USER: &str = "54320:54320";

    fn site() -> Site {
        let mut settings = Settings::default();
        settings.controller.admin_user = Some("54320".into());
        Site::new(settings)
    }

    fn through(role: Role, header: Option<&str>) -> Result<Identity, Refusal> {
        Identity::remote(
            &site(),
            NodeIdentity { name: "n1".into(), role },
            header.map(str::as_bytes),
        )
    }

    #[test]
    fn every_rpc_has_a_row() {
        let set =
            prost_types::FileDescriptorSet::decode(skerry_proto::FILE_DESCRIPTOR_SET).unwrap();
        let mut paths = Vec::new();
        for file in &set.file {
            // Agents serve that one.
            for service in file.service.iter().filter(|service| service.name() != "Node") {
                let prefix = format!("/{}.{}", file.package(), service.name());
                paths.extend(service.method.iter().map(|rpc| format!("{prefix}/{}", rpc.name())));
            }
        }
        let rows = ACCESS.iter().map(|(path, _)| *path).filter(|path| path.starts_with("/skerry"));
        let mut rows: Vec<_> = rows.collect();
        paths.sort();
        rows.sort_unstable();
        assert_eq!(rows, paths);
    }

    #[test]
    fn a_plain_node_vouches_only_for_ordinary_users() {
        for (caller, is_ordinary) in
            [(ORDINARY, true), ("0:0", false), ("54321:0", false), (SLURM_USER, false)]
        {
            assert_eq!(through(Role::Node, Some(caller)).unwrap().user().is_some(), is_ordinary);
            assert!(through(Role::AdminHost, Some(caller)).unwrap().user().is_some());
        }
    }

    #[test]
    fn only_root_and_the_controllers_user_hand_out_membership() {
        let may = |uid, path| Identity::local(&site(), Uid(uid), Gid(uid)).may_call(path, &site());
        for path in ["/skerry.v1.Agents/Enrol", "/skerry.v1.Enrolment/CreateToken"] {
            assert_eq!([0, 54320, 54321].map(|uid| may(uid, path).is_ok()), [true, false, false]);
        }
        assert!(may(54320, "/skerry.v1.Controller/Reconfigure").is_ok());
        assert!(may(0, "/skerry.v1.Controller/Unlisted").is_err());
    }

    #[test]
    fn a_level_from_the_book_needs_a_trusted_route_and_opens_nobodys_steps() {
        let promoted = |level, role, call: &str| {
            let (node, path) =
                (NodeIdentity { name: "n1".into(), role }, format!("/skerry.v1.Controller/{call}"));
            let mut identity = through(role, Some(ORDINARY)).unwrap();
            identity.promote(level, &path, Some(&node));
            identity.may_call(&path, &site()).is_ok() && identity.user().unwrap().caller.is_admin
        };
        assert!(promoted(AdminLevel::Operator, Role::AdminHost, "ControlJobs"));
        assert!(promoted(AdminLevel::Operator, Role::AdminHost, "ChangeReservation"));
        assert!(!promoted(AdminLevel::Operator, Role::AdminHost, "UpdateNodes"));
        assert!(promoted(AdminLevel::Administrator, Role::AdminHost, "UpdateNodes"));
        assert!(!promoted(AdminLevel::Administrator, Role::Node, "ControlJobs"));
        for call in ["CreateStep", "ReachJob"] {
            assert!(!promoted(AdminLevel::Administrator, Role::AdminHost, call));
        }
    }

    #[test]
    fn a_garbled_caller_is_refused() {
        for header in ["", "5", "5:", "-1:5", "+5:5", "4294967295:5", "4294967296:5", "5:5:5"] {
            assert!(through(Role::AdminHost, Some(header)).is_err(), "{header}");
        }
    }
}
