//! The list of jobs.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use skerry_model::{JobState, JobView, Timestamp, prose};

use super::super::app::{App, Connection};
use super::super::owners::Owners;
use super::table::{self, Column};
use super::{aside, panel, theme};
use crate::slurm::display::time::short;
use crate::slurm::display::{escaped, job as shown};

const COLUMNS: [Column; 10] = [
    Column::text("JOB", 9, 12),
    Column::text("USER", 5, 10),
    Column::text("NAME", 8, 10),
    Column::text("PARTITION", 2, 9),
    Column::text("STATE", 6, 10),
    Column::number("GPUS", 4),
    Column::number("CPUS", 0),
    Column::number("TIME", 3),
    Column::number("LIMIT", 1),
    Column::text("NODES OR REASON", 7, 15),
];

fn whereabouts(view: &JobView, now: Timestamp) -> Line<'static> {
    if let Some(run) = &view.job.run {
        return run.nodes().to_string().into();
    }
    let more = match view.expected_start.filter(|&at| at > now) {
        _ if !view.explanation.is_empty() => view.explanation.to_string(),
        Some(at) => format!("starts in {}", prose::duration(at.since(now))),
        None => view.job.dependencies.to_string(),
    };
    let reason = Span::styled(shown::reason(view).to_string(), theme::WARNING);
    let more = (!more.is_empty()).then(|| Span::styled(format!("  {more}"), theme::QUIET));
    [reason].into_iter().chain(more).collect()
}

fn row(view: &JobView, owners: &Owners, now: Timestamp) -> [Line<'static>; 10] {
    let (job, totals) = (&view.job, shown::totals(view));
    let chip =
        owners.get(&job.owner.user).map(|it| Span::styled(it.letter.to_string(), theme::chip(it)));
    let user = vec![chip.unwrap_or(" ".into()), format!(" {}", escaped(&job.owner.user)).into()];
    let time = match job.state {
        JobState::Pending => {
            Line::styled(short(now.since(job.submitted)).to_string(), theme::QUIET)
        }
        _ => short(shown::run_time(job, now)).to_string().into(),
    };
    let limit = view.time_limit.duration().map_or("none".into(), |it| short(it).to_string());
    [
        shown::id(job).to_string().into(),
        user.into(),
        job.spec.name.to_string().into(),
        escaped(&job.partitions().join(",")).to_string().into(),
        Line::styled(job.state.word(), theme::state(job.state)),
        totals.gpus.to_string().into(),
        totals.cpus.to_string().into(),
        time,
        Line::styled(limit, theme::QUIET),
        whereabouts(view, now),
    ]
}

pub fn draw(frame: &mut Frame, area: Rect, app: &mut App, now: Timestamp) {
    let summary = &app.picture.summary;
    let title = if app.only_mine { "My jobs" } else { "Jobs" };
    let title = match app.job_filter.trim() {
        "" => title.into(),
        filter => format!("{title} with {}", escaped(filter)),
    };
    let counts = format!("{} started, {} waiting", summary.started, summary.waiting);
    let rest = match summary.left_out {
        0 => String::new(),
        rest => format!("{rest} more are not listed: / narrows the list"),
    };
    let block = panel(format!("{title}: {counts}")).title_bottom(aside(rest));
    let inner = block.inner(area);
    frame.render_widget(block, area);
    app.page_rows = inner.height.saturating_sub(1).into();
    let window = app.job_cursor.window(app.picture.job_count(), app.page_rows);
    if window.is_empty() && matches!(app.connection, Connection::Live) {
        let is_filtered = app.only_mine || !app.job_filter.trim().is_empty();
        let words = if is_filtered { "No job matches." } else { "The queue is empty." };
        return frame.render_widget(Line::styled(words, theme::QUIET), inner);
    }
    let chosen = app.job_cursor.row - window.start;
    let rows =
        window.filter_map(|at| app.picture.job_at(at)).map(|view| row(view, &app.owners, now));
    table::draw(frame, inner, &COLUMNS, rows.collect(), chosen);
}
