//! What a job is told of its options through variables alone.

use skerry_model::limits::MAX_PATH_BYTES;
use skerry_model::parse_number;

use super::draft::Draft;
use super::environment::Variables;
use super::settle::Request;
use super::step_defaults::no_plane_size;
use crate::slurm::failure::Outcome;

/// What only the submitting command knows of a component, and a step in that component needs.
pub const OF_A_COMPONENT: [&str; 7] = [
    "SLURM_DISTRIBUTION",
    "SLURM_DIST_PLANESIZE",
    "SLURM_GPUS_PER_NODE",
    "SLURM_GPU_FREQ",
    "SLURM_HINT",
    "SLURM_MEM_BIND",
    "SLURM_TRES_BIND",
];

/// Gives the first component, whose variables the script sees, each one's as `NAME_HET_GROUP_n`.
pub fn name_components(components: &mut [Request]) {
    let mut named = Vec::new();
    for (offset, component) in components.iter().enumerate() {
        named.extend(component.environment.variables.iter().filter_map(|entry| {
            let (name, value) = str::from_utf8(entry).ok()?.split_once('=')?;
            let renamed = || format!("{name}_HET_GROUP_{offset}={value}").into_bytes();
            OF_A_COMPONENT.contains(&name).then(renamed)
        }));
    }
    if let [leader, _, ..] = components {
        leader.environment.variables.append(&mut named);
    }
}

fn profile(kinds: &str) -> String {
    let known =
        [("Energy", "energy"), ("Lustre", "lustre"), ("Network", "network"), ("Task", "task")];
    let kinds = kinds.to_ascii_lowercase();
    let is_asked = |word: &str| kinds.split(',').any(|kind| kind == word || kind == "all");
    let asked = Vec::from_iter(known.iter().filter(|kind| is_asked(kind.1)).map(|kind| kind.0));
    if asked.is_empty() { "None".into() } else { asked.join(",") }
}

/// With Slurm's capitals.
fn frequency(text: &str) -> String {
    const WORDS: &str =
        "Conservative High Highm1 Low Medium OnDemand Performance PowerSave SchedUtil UserSpace";
    let spelled = |piece: &str| {
        let (word, mark) = piece.split_at(piece.trim_end_matches(['-', ':']).len());
        let known = WORDS.split(' ').find(|known| known.eq_ignore_ascii_case(word));
        [known.unwrap_or(word), mark].concat()
    };
    text.split_inclusive(['-', ':']).map(spelled).collect()
}

impl Draft {
    pub(super) fn given_string(&self, name: &str) -> Option<String> {
        Some(self.given_text(name)??.to_string_lossy().into())
    }

    pub(super) fn settle_told(&mut self, variables: &Variables) -> Outcome<()> {
        self.settle_plane(variables)?;
        if self.dependency.len() <= MAX_PATH_BYTES {
            self.spec.process.dependency = self.dependency.as_str().into();
        }
        let told = [
            ("SLURM_ACCTG_FREQ", self.given_string("acctg-freq")),
            ("SLURM_CPU_FREQ_REQ", self.given_string("cpu-freq").as_deref().map(frequency)),
            ("SLURM_NETWORK", self.given_string("network")),
            ("SLURM_PROFILE", self.given_string("profile").as_deref().map(profile)),
        ];
        self.step_defaults.extend(told.into_iter().filter_map(|(name, text)| Some((name, text?))));
        Ok(())
    }

    /// `--distribution=plane` may leave its size to a variable.
    fn settle_plane(&mut self, variables: &Variables) -> Outcome<()> {
        const SIZE: &str = "SLURM_DIST_PLANESIZE";
        let is_plane = self.step_defaults.get("SLURM_DISTRIBUTION").is_some_and(|it| it == "plane");
        if is_plane && !self.step_defaults.contains_key(SIZE) {
            let size =
                variables.get(SIZE).and_then(|size| parse_number::<u16>(size.to_str()?).ok());
            let size = size.filter(|&size| size > 0).ok_or_else(no_plane_size)?;
            self.step_defaults.insert(SIZE, size.to_string());
        }
        Ok(())
    }
}
