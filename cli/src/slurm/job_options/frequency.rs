//! `--cpu-freq` and `--gpu-freq`, which are checked as Slurm checks them and then only passed on.

use skerry_model::parse_number;

use super::draft::Draft;
use super::value::{Value, misuse};
use crate::slurm::failure::{Line, Outcome};

const GOVERNORS: [&str; 6] =
    ["conservative", "ondemand", "performance", "powersave", "schedutil", "userspace"];

/// Orders the named levels, above every number.
fn level(word: &str) -> Option<u64> {
    let named = (1..).zip(["low", "medium", "highm1", "high"]).find(|(_, name)| *name == word);
    named.map(|(rank, _)| rank << 32).or(parse_number::<u32>(word).ok().map(u64::from))
}

/// Slurm's words for what is wrong with `MIN[-MAX][:GOVERNOR]`.
fn cpu_problem(text: &str) -> Option<String> {
    const ONE_VALUE: &str =
        "Please specify only one value for the desired frequency (p1) or choose a";
    let (range, governor) = text.split_once(':').map_or((text, None), |(it, by)| (it, Some(by)));
    let (min, max) = range.split_once('-').map_or((range, None), |(min, max)| (min, Some(max)));
    let is_known = |word: &&str| level(word).is_some() || GOVERNORS.contains(word);
    Some(match (max, governor) {
        _ if !is_known(&min) || max.is_some_and(|max| !is_known(&max)) => {
            format!("unrecognized --cpu-freq argument \"{text}\"")
        }
        (_, Some(governor)) if !GOVERNORS.contains(&governor) => {
            format!("illegal governor: {governor} on --cpu-freq")
        }
        (None, None | Some("userspace")) => return None,
        (None, Some(governor)) => format!("gov on cpu-frec ({governor}) illegal without max"),
        (Some(_), None) => format!(
            "You must explicitly choose a governor when defining a range. {ONE_VALUE} specific governor (p3)."
        ),
        (Some(_), Some("userspace")) => {
            format!("userspace governor does not support a range. {ONE_VALUE} different governor.")
        }
        (Some(max), _) if level(min) > level(max) => {
            format!("min cpu-frec ({min}) must be < max cpu-freq ({max})")
        }
        _ => return None,
    })
}

pub fn of_cpus(draft: &mut Draft, value: Value<'_>) -> Outcome<()> {
    if let Some(problem) = cpu_problem(&value.lower_case()) {
        return Err(misuse(problem).and(Line::error("Invalid --cpu-freq argument")));
    }
    draft.step_defaults.insert("SLURM_CPU_FREQ_REQ", value.string());
    Ok(())
}

pub fn of_gpus(draft: &mut Draft, value: Value<'_>) -> Outcome<()> {
    let is_setting = |item: &str| {
        item == "verbose"
            || level(item.trim_start_matches("memory=").trim_start_matches("graphics=")).is_some()
    };
    if !value.lower_case().split(',').all(is_setting) {
        return Err(misuse(format!("Invalid --gpu-freq argument: gpu:{}", value.string())));
    }
    draft.step_defaults.insert("SLURM_GPU_FREQ", value.string());
    Ok(())
}
