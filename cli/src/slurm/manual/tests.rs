use crate::slurm::{COMMANDS, Command, find};

fn command(name: &str) -> &'static Command {
    find(name.as_ref()).unwrap()
}

#[test]
fn every_option_in_a_commands_help_is_in_its_page_with_a_description() {
    for command in COMMANDS {
        let mut help = Vec::new();
        assert!((command.main)(&["--help".into()], &mut help).is_ok());
        let (help, page) = (String::from_utf8(help).unwrap(), command.manual_page("Skerry"));
        let manual = (command.manual)();
        assert_eq!(manual.introduction.lines().next(), help.lines().next());
        let listed = help.lines().filter(|line| line.trim_start().starts_with('-'));
        let names =
            listed.filter_map(|line| line.split_once("--")?.1.split([' ', '=', '[']).next());
        for name in names {
            let bold = format!("\\fB\\-\\-{}\\fR", name.replace('-', "\\-"));
            assert!(page.contains(&bold), "{} --{name}", command.name);
        }
        for entry in manual.groups.iter().flat_map(|group| &group.entries) {
            assert!(!entry.option.help.is_empty(), "{} --{}", command.name, entry.option.name());
        }
    }
}

#[test]
fn a_page_names_variables_and_refusals_and_completion_offers_only_what_works() {
    let sbatch = command("sbatch");
    let page = sbatch.manual_page("Skerry");
    assert!(page.contains("Also from SBATCH_PARTITION\n"));
    assert!(page.split_once(".SS Not supported\n").unwrap().1.contains("no burst buffers"));
    for completion in [sbatch.bash_completion(), sbatch.zsh_completion(), sbatch.fish_completion()]
    {
        assert!(completion.contains("gpu-topology") && !completion.contains("mcs-label"));
    }
    assert!(command("squeue").manual_page("Skerry").contains("Also from SQUEUE_ACCOUNT\n"));
    let scontrol = command("scontrol").fish_completion();
    assert!(scontrol.contains(" reconfigure ") && !scontrol.contains("errnumstr"));
}
