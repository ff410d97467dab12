//! One job's pages: its facts, `why`, and the ends of its files.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use skerry_model::prose::{count, duration};
use skerry_model::{JobView, NodeShare, Text, Timestamp};

use super::super::detail::{Detail, Tab};
use super::{aside, memory, panel, theme};
use crate::own::why::how_it_ended;
use crate::slurm::display::time::timestamp;
use crate::slurm::display::{escaped, job as shown};

const TAB_NAMES: [&str; 4] = ["Details", "Why", "Output", "Errors"];
const LABEL_WIDTH: usize = 12;

fn share(share: &NodeShare) -> String {
    let mut parts = vec![count(share.cpus, "CPU"), memory(share.memory)];
    for model in &share.gpus {
        let indices = skerry_model::IndexSet::from_iter(model.gpus.iter());
        parts.push(format!("{} {indices}", model.kind.as_deref().unwrap_or("GPU")));
    }
    parts.extend(share.quality.ring.map(|link| format!("linked by {link}")));
    parts.extend(share.gpu_use.busy_percent().map(|busy| format!("{busy}% busy")));
    format!("{}: {}", share.node, parts.join(", "))
}

fn facts(view: &JobView, now: Timestamp) -> Vec<(&'static str, String)> {
    let (job, totals) = (&view.job, shown::totals(view));
    let moment = |at: Option<Timestamp>| at.map(|at| timestamp(at).to_string()).unwrap_or_default();
    let limit = view.time_limit.duration().map_or("no limit".into(), duration);
    let size = [count(totals.nodes, "node"), count(totals.gpus, "GPU"), count(totals.cpus, "CPU")];
    let [_, output, errors] = match job.array.as_ref().and_then(|array| array.waiting()) {
        Some(_) => job.spec.process.stream_patterns(true),
        None => shown::streams(job).unwrap_or_default(),
    };
    let (is_waiting, has_ended) = (job.run.is_none() && job.ending.is_none(), job.ending.is_some());
    let mut facts = vec![
        ("Outcome", how_it_ended(view).unwrap_or_default()),
        ("Reason", if is_waiting { shown::reason(view).to_string() } else { String::new() }),
        ("Because", if has_ended { String::new() } else { view.explanation.to_string() }),
        ("User", job.owner.user.clone()),
        ("Account", job.spec.account.to_string()),
        ("QOS", job.spec.qos.to_string()),
        ("Partition", job.partitions().join(",")),
        ("Reservation", job.spec.reservation.clone()),
        ("Priority", if is_waiting { view.priority.to_string() } else { String::new() }),
        ("Depends on", job.dependencies.to_string()),
        ("Size", format!("{}, {}", size.join(", "), memory(totals.memory))),
        match job.run {
            Some(_) => ("Time", format!("{} of {limit}", duration(job.elapsed(now)))),
            None => ("Time limit", limit),
        },
        ("Submitted", moment(Some(job.submitted))),
        ("Started", moment(job.started())),
        ("Expected", moment(view.expected_start)),
        ("Requeued", if job.restarts > 0 { count(job.restarts, "time") } else { String::new() }),
        ("Command", job.spec.process.command.to_string()),
        ("Folder", job.spec.process.work_dir.to_string()),
        ("Output", output.to_string()),
        ("Errors", if errors == output { String::new() } else { errors.to_string() }),
        ("Comment", job.spec.comment.to_string()),
    ];
    let shares = job.run.iter().flat_map(|run| &run.shares).enumerate();
    facts.extend(shares.map(|(at, it)| (if at == 0 { "Nodes" } else { "" }, share(it))));
    facts.retain(|(_, value)| !value.is_empty());
    facts
}

/// Breaks after spaces where it can. Ratatui's own wrapping cannot be scrolled from the end.
fn wrap(text: &str, width: usize) -> Vec<String> {
    let (mut lines, mut line, mut used) = (Vec::new(), String::new(), 0);
    let width_of = |text: &str| Span::raw(text).width();
    for word in Text::from(text).to_string().split_inclusive(' ') {
        let length = width_of(word.trim_end());
        for (at, character) in word.char_indices() {
            let own = width_of(character.encode_utf8(&mut [0; 4]));
            let needed = if at == 0 && length <= width { length } else { own };
            if used > 0 && used + needed > width && character != ' ' {
                lines.push(std::mem::take(&mut line));
                used = 0;
            }
            line.push(character);
            used += own;
        }
    }
    lines.push(line);
    lines
}

/// The page's lines, and a caption.
fn page(detail: &Detail, width: usize, now: Timestamp) -> (Vec<Line<'static>>, String) {
    let plain = |text: &str, style: Style| {
        wrap(text, width).into_iter().map(move |it| Line::styled(it, style))
    };
    let waiting = || (vec![Line::styled("…", theme::QUIET)], String::new());
    match (detail.tab, &detail.why, &detail.log) {
        (Tab::Facts, ..) => {
            let lines = facts(&detail.view, now).into_iter().flat_map(|(label, value)| {
                let labels = [label].into_iter().chain(std::iter::repeat(""));
                labels.zip(wrap(&value, width.saturating_sub(LABEL_WIDTH))).map(|(label, part)| {
                    Line::from(vec![
                        Span::styled(format!("{label:LABEL_WIDTH$}"), theme::QUIET),
                        part.into(),
                    ])
                })
            });
            (lines.collect(), String::new())
        }
        (Tab::Why, Some(why), _) => (
            why.lines().flat_map(|line| plain(line, Style::new())).collect(),
            "w asks again".into(),
        ),
        (Tab::Log(stream), _, Some(log)) if log.stream == stream => match &log.lines[..] {
            [] => (plain(&log.caption, theme::QUIET).collect(), String::new()),
            lines => {
                (lines.iter().flat_map(|it| plain(it, Style::new())).collect(), log.caption.clone())
            }
        },
        _ => waiting(),
    }
}

/// Gives the height of the page.
pub fn draw(frame: &mut Frame, area: Rect, detail: &mut Detail, now: Timestamp) -> usize {
    let job = &detail.view.job;
    let title =
        format!("Job {} ({}) of {}", shown::id(job), job.spec.name, escaped(&job.owner.user));
    let state = if detail.is_gone { "GONE" } else { job.state.word() };
    let mut tabs = Line::from(Span::styled(format!("{state}  "), theme::state(job.state)));
    tabs.extend(Tab::ALL.iter().zip(TAB_NAMES).map(|(&tab, name)| {
        Span::styled(
            format!(" {name} "),
            if tab == detail.tab { theme::BRAND } else { theme::QUIET },
        )
    }));
    let block = panel(title);
    let inner = block.inner(area);
    let (lines, caption) = page(detail, inner.width.into(), now);
    frame.render_widget(block.title_bottom(aside(caption)), area);
    frame.render_widget(tabs, Rect { height: 1, ..inner });

    let rows = inner.rows().skip(if inner.height > 6 { 2 } else { 1 });
    let rows = Vec::from_iter(rows);
    let hidden = lines.len().saturating_sub(rows.len());
    detail.scroll = detail.scroll.min(hidden);
    let first =
        if matches!(detail.tab, Tab::Log(_)) { hidden - detail.scroll } else { detail.scroll };
    for (line, &row) in lines.into_iter().skip(first).zip(&rows) {
        frame.render_widget(line, row);
    }
    rows.len()
}
