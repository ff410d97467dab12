//! The options that do nothing to an allocation, and reach the job's srun steps as variables.

use skerry_model::{GPU, GpuBind, parse_number};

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

/// Reads `gres/NAME:BINDING`, or several with `+` between them.
pub fn resource_binding(draft: &mut Draft, value: Value<'_>) -> Outcome<()> {
    let mut of_gpus = None;
    for item in value.string().split('+') {
        match item.strip_prefix("gres/").and_then(|it| it.split_once(':')) {
            Some((name, binding)) if binding.parse::<GpuBind>().is_ok() => match name {
                GPU => of_gpus = Some(item.to_string()),
                _ if binding == "none" => {}
                _ => return Err(value.unsupported("only GPUs are bound to tasks")),
            },
            _ => {
                return Err(Failure::error("Invalid Trackable RESource (TRES) specification")
                    .because("--tres-bind takes gres/gpu: and then a value of --gpu-bind"));
            }
        }
    }
    let Some(text) = of_gpus else { return Ok(()) };
    draft.step_defaults.insert("SLURM_TRES_BIND", text);
    Ok(())
}

pub fn out_of_memory_kill(draft: &mut Draft, value: Value<'_>) -> Outcome<()> {
    let setting = value.choice(&[("", "1"), ("0", "0"), ("1", "1")])?;
    draft.step_defaults.insert("SLURM_OOM_KILL_STEP", setting.into());
    Ok(())
}
