//! Commands against a book in memory, judged as the controller judges them.

use std::collections::BTreeSet;

use skerry_model::{Accounts, AdminLevel, Editor};

use super::draft::Draft;
use super::flat::{read::Source, write};
use super::session::Switches;
use super::show::Listing;
use super::verbs::{Edit, entity_in};
use super::{add, delete, modify};
use crate::client::Book;
use crate::slurm::failure::{Line, Outcome};
use crate::slurm::fields::Style;

mod editing;
mod files;
mod json;
mod powers;

struct Desk {
    accounts: Accounts,
    user: &'static str,
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(String::from).collect()
}

impl Desk {
    fn empty() -> Self {
        Self { accounts: Accounts::default(), user: "root" }
    }

    /// alice is in physics, and bob in its sub-account optics and, by default, in biology.
    fn new() -> Self {
        let mut desk = Self::empty();
        desk.run(
            "add qos high,low; add account physics,biology; add account optics parent=physics",
        );
        desk.run("add user alice account=physics; add user bob account=biology,optics");
        desk
    }

    fn book(&self) -> Book {
        let (accounts, admin_level) = (self.accounts.clone(), self.accounts.admin_level(self.user));
        Book { accounts, cluster: "test".into(), admin_level }
    }

    fn change(&mut self, work: impl FnOnce(&mut Draft) -> Outcome<()>) -> Result<(), String> {
        let mut draft = Draft::new(self.book());
        work(&mut draft).map_err(|failure| {
            let text = |(Line::Bare(text) | Line::Named(text) | Line::Cause(text))| text;
            Vec::from_iter(failure.lines.into_iter().map(text)).join("\n")
        })?;
        let editor = Editor { name: self.user.into(), level: self.book().admin_level };
        self.accounts = self.accounts.edited(&editor, &draft.edit()).map_err(|it| it.cause)?;
        Ok(())
    }

    fn attempt(&mut self, command: &str) -> Result<(), String> {
        let words = words(command);
        let edit: Edit = match words[0].as_str() {
            "add" => add::run,
            "modify" => modify::run,
            _ => delete::run,
        };
        let (entity, rest) = entity_in(&words[1..]).unwrap();
        self.change(|draft| edit(draft, entity, rest))
    }

    #[track_caller]
    fn run(&mut self, commands: &str) {
        for command in commands.split(';') {
            assert_eq!(self.attempt(command), Ok(()), "{command}");
        }
    }

    #[track_caller]
    fn refuses(&mut self, command: &str, cause: &str) {
        let problem = self.attempt(command).expect_err(command);
        assert!(problem.contains(cause), "{command}: {problem}");
    }

    /// Gives the warnings.
    fn load(&mut self, text: impl AsRef<[u8]>, is_clean: bool) -> Result<Vec<String>, String> {
        let source = Source { path: "site.cfg", bytes: text.as_ref(), cluster: None, is_clean };
        let mut warnings = Vec::new();
        self.change(|draft| {
            source.load_into(draft).map(|()| warnings.clone_from(&draft.warnings))
        })?;
        Ok(warnings)
    }

    /// Without its comments.
    fn dump(&self) -> String {
        let text = write::text(&self.accounts, "test");
        text.split_inclusive('\n').filter(|line| !line.starts_with('#')).collect()
    }

    fn print(&self, command: &str, style: Style, has_heading: bool) -> String {
        self.print_as(command, style, has_heading, false)
    }

    fn print_as(&self, command: &str, style: Style, has_heading: bool, as_json: bool) -> String {
        let (with_associations, immediate, quiet, read_only) = Default::default();
        let switches = Switches {
            with_associations,
            immediate,
            has_heading,
            style,
            quiet,
            read_only,
            dialect: as_json.then_some(crate::slurm::json::Dialect::JSON),
        };
        let (words, mut out) = (words(command), Vec::new());
        let (entity, rest) = entity_in(&words).unwrap();
        let listing = Listing::read(entity, rest, switches).unwrap();
        listing.write(&mut out, &self.book(), ("head", "6817"), &BTreeSet::new()).unwrap();
        String::from_utf8(out).unwrap()
    }

    /// The rows of `show -nP`, with a space after each but the last.
    fn show(&self, command: &str) -> String {
        self.print(command, Style::Separated, false).trim_end().replace('\n', " ")
    }
}

#[test]
fn default_formats_have_slurms_headings() {
    let desk = Desk::new();
    let heading =
        |command| desk.print(command, Style::Separated, true).lines().next().unwrap().to_owned();
    assert_eq!(heading("user withcoord"), "User|Def Acct|Admin|Coord Accounts");
    assert_eq!(
        heading("assoc"),
        "Cluster|Account|User|Partition|Share|Priority|GrpJobs|GrpTRES|GrpSubmit|GrpWall|GrpTRESMins|\
         MaxJobs|MaxTRES|MaxTRESPerNode|MaxSubmit|MaxWall|MaxTRESMins|QOS|Def QOS|GrpTRESRunMins"
    );
    assert_eq!(
        heading("qos"),
        "Name|Priority|GraceTime|Preempt|PreemptExemptTime|PreemptMode|Flags|UsageThres|UsageFactor|\
         GrpTRES|GrpTRESMins|GrpTRESRunMins|GrpJobs|GrpSubmit|GrpWall|MaxTRES|MaxTRESPerNode|\
         MaxTRESMins|MaxWall|MaxTRESPU|MaxJobsPU|MaxSubmitPU|MaxTRESPA|MaxTRESRunMinsPA|\
         MaxTRESRunMinsPU|MaxJobsPA|MaxSubmitPA|MinTRES"
    );
    assert!(heading("account withassoc").ends_with("|MaxCPUMins|QOS|Def QOS"));
    assert!(heading("user withassoc").contains("|Priority|MaxJobs|MaxNodes|MaxCPUs|"));
    assert_eq!(desk.show("cluster"), "test|head|6817|10752|1||||||||normal|");
}

#[test]
fn a_tree_is_set_in_from_the_left() {
    let shown = Desk::new().print(
        "assoc tree account=physics withsub format=account,user%5",
        Style::Aligned,
        true,
    );
    let expected = [
        "Account               User ",
        "-------------------- ----- ",
        "physics                    ",
        " physics             alice ",
        " optics                    ",
        "  optics               bob ",
    ];
    assert_eq!(Vec::from_iter(shown.lines()), expected);
}

#[test]
fn conditions_pick_rows() {
    let mut desk = Desk::new();
    desk.run("add user alice account=optics partition=gpu qos=high; add coordinator account=physics names=bob");
    desk.run("modify user alice set adminlevel=op");
    assert_eq!(desk.accounts.admin_level("alice"), AdminLevel::Operator);
    for (command, expected) in [
        ("assoc where user=BOB format=account", "biology optics"),
        ("assoc user=alice partition='' format=account", "physics"),
        ("assoc qos=high format=lineage,parentid,qosraw", "/physics/optics/0-alice/gpu/|5|2"),
        ("assoc parent=physics format=account,parentname", "optics|physics"),
        ("assoc onlydefaults format=user,account", "root|root bob|biology alice|physics"),
        ("assoc cluster=other", ""),
        ("user adminlevel=operator format=user", "alice"),
        ("user account=biology format=user", "bob"),
        ("user withassoc account=biology format=user,account", "alice| bob|biology root|"),
        ("user bob withcoord", "bob|biology|None|optics,physics"),
        ("user name=", ""),
        ("account optics withcoord", "optics|optics|physics|bob"),
        ("account optics withassoc format=user", " alice bob"),
        ("qos format=id,name", "1|normal 2|high 3|low"),
    ] {
        assert_eq!(desk.show(command), expected, "{command}");
    }
}
