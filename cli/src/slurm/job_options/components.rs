//! The options of a heterogeneous job: one set for each component, with `:` between them.

use std::ffi::OsString;

use skerry_model::limits::MAX_COMPONENTS;

use super::{Draft, Options, Source, USAGE_STATUS, Words};
use crate::slurm::failure::{Failure, Outcome};

/// The options that a component takes over from the one before it, unless it gives them itself.
const INHERITED: &str = "account array begin chdir clusters comment deadline dependency error exclude
    export extra get-user-env gid hold ignore-pbs input job-name kill-on-invalid-dep mem mem-per-cpu nice no-kill
    no-requeue open-mode output parsable priority propagate qos quiet requeue signal test-only time time-min
    uid verbose wait wckey";
/// Of each of these sets, an option that a component gives itself displaces the inherited ones.
const RIVALS: [&[&str]; 2] = [&["mem", "mem-per-cpu", "mem-per-gpu"], &["requeue", "no-requeue"]];

pub fn check_component_count(count: usize) -> Outcome<()> {
    if count <= MAX_COMPONENTS as usize {
        return Ok(());
    }
    let message = format!("a heterogeneous job has at most {MAX_COMPONENTS} components");
    Err(Failure::error(message).with_status(USAGE_STATUS))
}

impl Options {
    /// At least one component. Only the last has operands.
    pub fn split_components(&self, words: &[OsString]) -> Outcome<Vec<Words<'_>>> {
        let (mut components, mut last) = (Vec::new(), self.split(words)?);
        while last.operands.first().is_some_and(|operand| operand == ":") {
            check_component_count(components.len() + 2)?;
            let rest = Vec::from_iter(std::mem::take(&mut last.operands).into_iter().skip(1));
            components.push(std::mem::replace(&mut last, self.split(&rest)?));
        }
        components.push(last);
        Ok(components)
    }

    /// Call it once the component's own options are in `draft`.
    pub fn inherit(&self, previous: &Draft, draft: &mut Draft) -> Outcome<()> {
        for row in &self.rows {
            let name = row.name();
            let rivals = RIVALS.into_iter().find(|rivals| rivals.contains(&name));
            let has_own =
                draft.has(name) || rivals.unwrap_or_default().iter().any(|it| draft.has(it));
            if let Some(text) = previous.given_text(name).filter(|_| !has_own)
                && INHERITED.split_whitespace().any(|inherited| inherited == name)
            {
                draft.apply(row, text, Source::Variable)?;
            }
        }
        Ok(())
    }
}
