use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use crate::Site;

const SAMPLE: &str = "\
    ClusterName=lab\n\
    SelectTypeParameters=CR_Core_Memory,CR_LLN\n\
    SchedulerParameters=requeue_delay=3,bf_continue KillWait=4\n\
    NodeName=DEFAULT Sockets=2 CoresPerSocket=4 RealMemory=4096\n\
    NodeName=n[1-3] Port=[7001-7003] Gres=gpu:a:2(S:0-1),nic:1 Features=ib,new State=DRAIN\n\
    NodeSet=fast Feature=ib\n\
    PartitionName=main Nodes=fast Default=YES MaxTime=1-00:00:00 AllowGroups=x,y\n";

const SAMPLE_GRES: &str = "\
    NodeName=n[1-2] Name=gpu Type=a File=/dev/g0 Cores=0-3 Links=-1,2\n\
    NodeName=n[1-2] Name=gpu Type=a File=/dev/g1 Cores=4-7 Links=2,-1\n";

/// How one pair is typed: its key's letter case, its sign, its quotes and the gap before it.
type Style = (bool, &'static str, &'static str, &'static str);

fn style() -> impl Strategy<Value = Style> {
    let gaps = &[" ", "\t", "   ", "\u{a0}", " \\\n", " \\ \r\n\t", " \\ # why\n "];
    (any::<bool>(), select(&["=", " = ", "= ", "\t="]), select(&["", "\""]), select(gaps))
}

fn retype(text: &str, styles: &[Style], ending: &str) -> String {
    let mut styles = styles.iter().cycle();
    let mut typed = String::new();
    for line in text.lines() {
        let pairs = line.split(' ').filter_map(|pair| pair.split_once('='));
        for ((key, value), &(upper, sign, quote, gap)) in pairs.zip(&mut styles) {
            let key = if upper { key.to_uppercase() } else { key.to_lowercase() };
            typed += &format!("{gap}{key}{sign}{quote}{value}{quote}");
        }
        typed += ending;
    }
    typed
}

fn damage(text: &str, edits: &[(usize, usize, String)]) -> String {
    let mut characters: Vec<char> = text.chars().collect();
    for (position, removed, inserted) in edits {
        let start = position % characters.len();
        let end = (start + removed).min(characters.len());
        characters.splice(start..end, inserted.chars());
    }
    characters.into_iter().collect()
}

fn edits() -> impl Strategy<Value = Vec<(usize, usize, String)>> {
    let inserted = r#"[ =,:"\\#\[\]()\n\x00é0-9-]?|4294967295|18446744073709551615"#;
    vec((0..1000_usize, 0..3_usize, inserted), 0..3)
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(24),
        failure_persistence: None,
        ..Config::with_cases(400)
    })]

    #[test]
    fn case_spacing_and_line_endings_change_nothing(
        styles in vec(style(), 1..12),
        start in select(&["", "\u{feff}", "\n# a title\n"]),
        ending in select(&["\n", "\r\n", "\r", " \t\n\n", " # a=b\r\n"]),
    ) {
        let typed = |text| format!("{start}{}", retype(text, &styles, ending));
        let plain = Site::new(SAMPLE).with("gres.conf", SAMPLE_GRES);
        let retyped = Site::new(typed(SAMPLE)).with("gres.conf", typed(SAMPLE_GRES));
        prop_assert_eq!(retyped.settings(), plain.settings());
        let keys = |site: &Site| site.inspect().map(|l| Vec::from_iter(l.notices.into_iter().map(|n| n.key)));
        prop_assert_eq!(keys(&retyped), keys(&plain));
    }

    #[test]
    fn a_damaged_file_gives_sound_settings_or_an_error_with_its_line(main in edits(), gres in edits()) {
        let site = Site::new(damage(SAMPLE, &main)).with("gres.conf", damage(SAMPLE_GRES, &gres));
        match site.inspect() {
            Ok(loaded) => {
                if loaded.blockers().next().is_none() {
                    prop_assert_eq!(site.settings_of_copy(), site.settings());
                }
                let mut machines = loaded.settings.nodes.iter().flat_map(|node| &node.machine);
                prop_assert_eq!(machines.try_for_each(|machine| machine.validate()), Ok(()));
            }
            Err(error) => {
                prop_assert!(error.origin.line.is_some() || error.to_string().contains("binary"));
            }
        }
    }

    #[test]
    fn no_bytes_reach_a_message_unescaped(bytes in vec(any::<u8>(), 0..40), key in "(Foo=|KillWait=|)") {
        let messages = match Site::new([key.as_bytes(), &bytes].concat()).inspect() {
            Ok(loaded) => loaded.notices.iter().map(ToString::to_string).collect(),
            Err(error) => error.to_string(),
        };
        prop_assert!(!messages.contains(char::is_control));
    }
}
