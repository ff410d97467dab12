//! The expected options are those that Slurm 24.11 showed for the same lines.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::slurm::failure::Line;
use crate::slurm::job_options::Variables;
use crate::slurm::sbatch::tests::{read, read_all};

fn request(body: &str, variables: &[(&str, &str)], command_line: &str) -> String {
    let mut draft = read(body, variables, command_line).unwrap();
    let request = draft.settle(&Variables::default()).unwrap();
    let (array, variables) = (request.array, request.environment.variables);
    format!("{:?} {array:?} {} {} {variables:?}", request.spec, request.dependency, request.hold)
}

#[track_caller]
fn means(body: &str, options: &str) {
    assert_eq!(request(&format!("{body}\n"), &[], ""), request("", &[], options), "{body}");
}

#[test]
fn pbs_options_become_sbatchs() {
    for (line, options) in [
        ("-N x -A lab -q debug -h", "-J x -A lab -p debug -H"),
        ("-a 2030-01-01T10:00 -p 10", "-b 2030-01-01T10:00 --nice=10"),
        ("-d /a -w /b -e err -o out -j oe", "-D /b -e err -o out"),
        ("-J 1-9:2", "-a 1-9:2"),
        ("-t 1-5%2", "-a 1-5%2"),
        ("-m abe -M a@b", "--mail-type=BEGIN,END,FAIL --mail-user=a@b"),
        ("-m B -m n -m ex", "--mail-type=BEGIN,END"),
        ("-m bn", ""),
        ("-v A=1,B -V -v C=3", "--export=A=1,B,C=3"),
        ("-W DEPEND=afterok:1:2", "-d afterok:1:2"),
        ("--job_name=x --dest debug --join", "-J x -p debug"),
        ("-c x -C y -I -k oe -r n -S /bin/csh -u bob -z -W group_list=g", ""),
    ] {
        means(&format!("#PBS {line}"), options);
    }
}

#[test]
fn pbs_resources_become_sbatchs_options() {
    for (list, options) in [
        ("walltime=1:30:00,mem=4gb,file=1GB,nice=5", "-t 90 --mem=4G --tmp=1G --nice=5"),
        ("walltime=10,cput=20", "-t 20"),
        ("pcput=20:00,mem=4000kb", "-t 20 --mem=4M"),
        ("nodes=2:ppn=4:gpus=2,mem=4000b", "-N2 -n8 --gres=gpu:2 --mem=4000"),
        ("nodes=1:ppn=2+2:ppn=4", "-N3 -n18"),
        ("nodes=n1:ppn=2+n2:ppn=4", "-w n1,n2 -n6"),
        ("nodes=n1+2", "-w n1 -N2"),
        ("nodes=2,ppn=4", "-N2"),
        ("select=2:ncpus=4:mem=2gb", "-N2 --mincpus=4 --mem=2G"),
        ("select=2:ncpus=5:mpiprocs=2:ompthreads=2", "-N2 --mincpus=5 --ntasks-per-node=2 -c2"),
        ("select=1:ncpus=2:mpiprocs=4", "-N1 --mincpus=2 --ntasks-per-node=4"),
        ("ncpus=4:mpiprocs=2", "--mincpus=4 --ntasks-per-node=2"),
        ("accelerator=true:ncpus=3", "--gres=gpu:1 --mincpus=3"),
        ("accelerator=True,naccelerators=3", "--gres=gpu:3"),
        ("proc=a100", "-C a100"),
        ("h_mem=2G,mppnodes=n1", "--mem=2G -w n1"),
        ("pmem=1gb,vmem=1gb,pvmem=1gb,host=n1,place=excl,ngpus=2,procs=4,WALLTIME=5", ""),
    ] {
        means(&format!("#PBS -l {list}"), options);
    }
}

#[test]
fn bsub_options_become_sbatchs() {
    means("#BSUB -J x -q debug -o o -e e -cwd /a -x", "-J x -p debug -o o -e e -D /a --exclusive");
    means("#BSUB -n 2,4 -W 90 -M 4096000 -m 'n1  n2'", "-n4 -t90 --mem-per-cpu=4000 -w n1,n2");
    means("#BSUB -M 2GB\n#PBS -N unread", "--mem-per-cpu=2G");
}

#[test]
fn they_beat_sbatch_lines_and_give_way_to_the_rest() {
    means("#PBS -N pbs\n#SBATCH -J own -t 5", "-J pbs -t5");
    means("#PBS -l proc=a100 -v A=1\n#SBATCH -C ib --export=B=2", "-C a100&ib --export=B=2,A=1");
    let script = "#PBS -N pbs -q pbs -A pbs\n";
    let layered = request(script, &[("SBATCH_PARTITION", "variable")], "-A typed");
    assert_eq!(layered, request("", &[], "-J pbs -p variable -A typed"));
    let drafts = read_all("#PBS -q all\n#SBATCH hetjob\n", &[], ": : -n2").unwrap();
    assert_eq!(Vec::from_iter(drafts.iter().map(|it| it.spec.partitions.concat())), ["all"; 3]);
}

#[test]
fn ignore_pbs_leaves_them_unread_wherever_it_is_given() {
    let (script, plain) = ("#PBS -N x --wrong\n#BSUB 'open\n", request("", &[], ""));
    assert_eq!(request(script, &[], "--ignore-pbs"), plain);
    assert_eq!(request(script, &[("SBATCH_IGNORE_PBS", "1")], ""), plain);
    assert_eq!(request(&format!("{script}#SBATCH --ignore-pbs\n"), &[], ""), plain);
}

#[test]
fn they_count_until_the_hundredth_other_line() {
    means(&format!("{}{}#PBS -N x", "true\n\n".repeat(50), "#\n".repeat(200)), "-J x");
    means(&format!("{}#PBS -N x", "\n".repeat(101)), "");
    means("#PBS\n#PBS-N\u{a0}x\t # note\n#pbs -h\n##PBS -h", "-J x");
}

#[test]
fn what_is_passed_over_is_told_to_a_person() {
    let body = "#PBS -l select=1:ngpus=2 -r n\n #PBS -h\n";
    let expected = [
        "warning: job.sh: line 3: #PBS is ignored because it is indented",
        "warning: job.sh: line 2: -l ngpus=2 is ignored: ask for GPUs with #SBATCH --gpus-per-node",
        "warning: job.sh: line 2: #PBS -r is ignored: use #SBATCH --requeue or --no-requeue",
    ];
    assert_eq!(read(body, &[], "").unwrap().notices, expected.map(|it| Line::Cause(it.into())));
}

#[test]
fn mistakes_get_slurms_words_and_their_line() {
    for (line, status, words) in [
        ("#PBS -X", 1, "Unrecognized command line parameter ?"),
        ("#PBS -l nodes=2, walltime=5", 1, "Invalid argument: walltime=5"),
        ("#PBS -l select=2:mem=2gb:ncpus=4", 255, "Invalid --mem specification"),
        ("#PBS -l naccelerators=0", 1, "for naccelerators."),
        ("#PBS -l nodes=1:ppn=99999999999999999999999", 1, "too large"),
        ("#PBS -m x", 255, "Invalid --mail-type specification"),
        ("#PBS -W umask=9999", 255, "Invalid -W umask= specification"),
        ("#PBS –N x", 255, "U+2013"),
        ("#BSUB -n 2,", 1, "#BSUB -n format not correct given: '2,'"),
        ("#BSUB -R span", 1, "invalid option -- 'R'"),
    ] {
        let failure = read(&format!("{line}\n"), &[], "").err().unwrap();
        let said = format!("{:?}", failure.lines);
        assert!(
            failure.status == status && said.contains(words) && said.contains("line 2"),
            "{said}"
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_resource_is_dropped_in_silence(names in prop::collection::vec("[g-k]{1,4}é?", 1..4)) {
        let list = String::from_iter(names.iter().map(|name| format!("{name}=1,walltime=5,")));
        let draft = read(&format!("#PBS -l {list}\n"), &[], "").unwrap();
        prop_assert!(draft.spec.time_limit.is_some());
        prop_assert_eq!(draft.notices.len(), names.len());
    }
}
