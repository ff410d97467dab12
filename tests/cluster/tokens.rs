//! `skerry token`, `skerry member` and `scontrol delete`.

use crate::harness::{Cluster, SKERRY};

fn skerry(cluster: &Cluster, script: &str) -> String {
    cluster.sh(&format!("skerry() {{ {SKERRY} \"$@\"; }}\n{script}"))
}

#[test]
fn a_token_is_kept_private_and_its_secret_shows_nowhere_else() {
    let cluster = Cluster::with("SlurmctldDebug=debug5");
    let made = "umask 0; skerry token create --nodes 'n[1-2]' --reusable --ttl unlimited --out t
        skerry token create --admin --ttl 2h > u; stat -c %a t";
    assert_eq!(skerry(&cluster, made), "600");
    let again = skerry(&cluster, "skerry token create --out t");
    assert!(again.starts_with("skerry: cannot make the new file t: File exists"), "{again}");
    let listed =
        "skerry token revoke $(cut -d. -f2 u); skerry token list | awk '{print $2, $3, $8}'";
    assert_eq!(
        skerry(&cluster, listed),
        "STATE KIND NODES\nvalid reusable n[1-2]\nrevoked admin any"
    );
    let listed = skerry(&cluster, "skerry token list --json");
    let listed: serde_json::Value = serde_json::from_str(&listed).unwrap();
    let time = |index: usize, key: &str| listed["tokens"][index][key].as_i64();
    assert_eq!(time(0, "expires"), None);
    assert!((7199..=7200).contains(&(time(1, "expires").unwrap() - time(1, "created").unwrap())));

    let search = "{ skerry token list --json; skerry token revoke x$(cat t); } > shown 2>&1
        cut -d. -f3 t u > secrets; grep -rlFf secrets shown ../daemons.log ../state";
    assert_eq!(skerry(&cluster, search), "[exit 1]");
}

#[test]
fn a_token_that_cannot_be_is_refused_and_leaves_nothing() {
    let cluster = Cluster::start();
    for (options, cause) in [
        ("--reusable", "--nodes"),
        ("--reusable --nodes n1 --admin", "cannot be used with"),
        ("--ttl unlimited", "only a reusable token can last for ever"),
        ("--dashboard --admin", "cannot be used with"),
        ("--user root", "--dashboard"),
        ("--dashboard --user no-such-user", "there is no user no-such-user"),
        ("--ttl 30", "30min"),
        ("--nodes ''", "names no node"),
        ("--nodes 'gpu*'", "a node's name takes"),
    ] {
        let said = skerry(&cluster, &format!("skerry token create --out t {options}"));
        assert!(said.contains(cause) && said.ends_with(']'), "{options}: {said}");
    }
    assert_eq!(skerry(&cluster, "ls; skerry token list | wc -l"), "1");
}

#[test]
fn a_removed_member_takes_no_jobs_until_it_enrols_anew() {
    let mut cluster = Cluster::start();
    let states = "skerry member list | awk 'NR > 1 {print $1, $2, $3, $4}'";
    let removed = skerry(&cluster, &format!("skerry member remove n2; {states}"));
    assert_eq!(removed, "n1 connected node,admin socket\nn2 removed node,admin socket");
    cluster.run("sbatch -Q -w n2 --wrap true");
    cluster.eventually("grep -c -m1 'n2 was removed from the cluster' ../daemons.log", "1");
    cluster.await_state("1", "PENDING");
    cluster.kill_daemon("n2");
    cluster.run("rm -r ../spool/n2/credentials");
    cluster.start_daemon("n2");
    cluster.await_state("1", "COMPLETED");

    let refusal = "delete_node nodename=n1: Invalid node state specified\n[exit 1]";
    cluster.check("scontrol delete nodename=n1", refusal);
    cluster.check(
        "scontrol delete node n9",
        "delete_node node: Invalid node name specified\n[exit 1]",
    );
}
