//! The options that do nothing to an allocation, and reach the job's srun steps as variables.

use skerry_model::{GpuBind, parse_number};

use super::draft::Draft;
use super::value::{Value, misuse};
use crate::slurm::failure::{Failure, Line, Outcome};

/// Reads `NODES[:SOCKETS[:CORES]][,Pack|NoPack]` or `plane=SIZE`.
pub fn distribution(draft: &mut Draft, value: Value<'_>) -> Outcome<()> {
    let text = value.lower_case();
    draft.step_defaults.remove("SLURM_DIST_PLANESIZE");
    let spelled = if text == "plane" {
        text
    } else if let Some(size) = text.strip_prefix("plane") {
        let size = size.strip_prefix('=').and_then(|size| parse_number::<u16>(size).ok());
        let size = size.filter(|&size| size > 0).ok_or_else(no_plane_size)?;
        draft.step_defaults.insert("SLURM_DIST_PLANESIZE", size.to_string());
        "plane".into()
    } else {
        let form = "the form is block|cyclic[:block|cyclic|fcyclic][,Pack|NoPack], or plane=SIZE";
        spell_distribution(&text).ok_or_else(|| value.invalid(form))?
    };
    draft.nodes.is_arbitrary = spelled.starts_with("arbitrary");
    draft.step_defaults.insert("SLURM_DISTRIBUTION", spelled);
    Ok(())
}

pub fn no_plane_size() -> Failure {
    misuse("Invalid plane size or size not specified")
        .and(Line::error("Invalid --distribution specification"))
}

/// Puts each level's default in place of `*`.
fn spell_distribution(text: &str) -> Option<String> {
    let is_packing = |word: &str| matches!(word, "pack" | "nopack");
    let (levels, packing) = match text.split_once(',') {
        Some((levels, packing)) if is_packing(packing) => (levels, format!(",{packing}")),
        None if is_packing(text) => return Some(text.into()),
        _ => (text, String::new()),
    };
    let mut spelled: Vec<&str> = Vec::new();
    for method in levels.split(':') {
        spelled.push(match (&spelled[..], method) {
            ([], "*") => "block",
            ([], "arbitrary" | "hostfile") => "arbitrary",
            ([_], "*") => "cyclic",
            ([_, sockets], "*") => *sockets,
            ([] | [_] | [_, _], "block" | "cyclic") | ([_] | [_, _], "fcyclic") => method,
            _ => return None,
        });
    }
    Some(spelled.join(":") + &packing)
}

/// Gives way to `--tres-bind`, whose variable it shares.
pub fn gpu_binding(draft: &mut Draft, value: Value<'_>) -> Outcome<()> {
    let text = value.string();
    text.parse::<GpuBind>()
        .map_err(|error| misuse(format!("Invalid --gpu-bind argument: {text}")).because(error))?;
    if !draft.has("tres-bind") {
        draft.step_defaults.insert("SLURM_TRES_BIND", format!("gres/gpu:{text}"));
    }
    Ok(())
}

pub fn resource_binding(draft: &mut Draft, value: Value<'_>) -> Outcome<()> {
    let text = value.string();
    if text.strip_prefix("gres/gpu:").is_none_or(|binding| binding.parse::<GpuBind>().is_err()) {
        return Err(Failure::error("Invalid Trackable RESource (TRES) specification")
            .because("--tres-bind takes gres/gpu: and then a value of --gpu-bind"));
    }
    draft.step_defaults.insert("SLURM_TRES_BIND", text);
    Ok(())
}

fn is_frequency(word: &str) -> bool {
    matches!(word, "low" | "medium" | "highm1" | "high") || parse_number::<u32>(word).is_ok()
}

pub fn cpu_frequency(draft: &mut Draft, value: Value<'_>) -> Outcome<()> {
    const GOVERNORS: [&str; 6] =
        ["conservative", "ondemand", "performance", "powersave", "schedutil", "userspace"];
    if !value
        .lower_case()
        .split(['-', ':'])
        .all(|word| is_frequency(word) || GOVERNORS.contains(&word))
    {
        return Err(misuse(format!("unrecognized --cpu-freq argument \"{}\"", value.string()))
            .and(Line::error("Invalid --cpu-freq argument")));
    }
    draft.step_defaults.insert("SLURM_CPU_FREQ_REQ", value.string());
    Ok(())
}

pub fn gpu_frequency(draft: &mut Draft, value: Value<'_>) -> Outcome<()> {
    let is_setting = |item: &str| {
        item == "verbose"
            || is_frequency(item.trim_start_matches("memory=").trim_start_matches("graphics="))
    };
    if !value.lower_case().split(',').all(is_setting) {
        return Err(misuse(format!("Invalid --gpu-freq argument: gpu:{}", value.string())));
    }
    draft.step_defaults.insert("SLURM_GPU_FREQ", value.string());
    Ok(())
}

pub fn out_of_memory_kill(draft: &mut Draft, value: Value<'_>) -> Outcome<()> {
    let setting = value.choice(&[("", "1"), ("0", "0"), ("1", "1")])?;
    draft.step_defaults.insert("SLURM_OOM_KILL_STEP", setting.into());
    Ok(())
}
