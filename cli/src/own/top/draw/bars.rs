//! The two lines at the top, and the one at the bottom.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use skerry_model::Timestamp;

use super::super::app::{App, Connection, Page, Prompt};
use super::super::picture::takes_jobs;
use super::theme;
use crate::slurm::display::escaped;
use crate::slurm::display::time::{banner, short};

const GAUGE_CELLS: u32 = 20;
/// A narrower screen does without the gauge and the clock.
const ROOMY: u16 = 100;

pub fn head(frame: &mut Frame, area: Rect, app: &App, now: Timestamp) {
    let status = match &app.connection {
        Connection::Opening => Span::styled("connecting…", theme::QUIET),
        Connection::Live => Span::styled("● live", theme::GOOD),
        Connection::Lost { since, .. } => {
            let time = short(since.elapsed());
            Span::styled(format!(" controller away for {time}, trying again "), theme::ALARM)
        }
    };
    let cluster = format!("  {}  ", escaped(&app.picture.summary.cluster)).bold();
    let first = Rect { height: 1, ..area };
    if area.width >= ROOMY {
        frame.render_widget(
            Line::styled(format!("{} ", banner(now)), theme::QUIET).right_aligned(),
            first,
        );
    }
    frame.render_widget(
        Line::from(vec![Span::styled(" skerry top ", theme::BRAND), cluster, status]),
        first,
    );
    let second = match &app.connection {
        Connection::Lost { cause, .. } => {
            Line::styled(format!(" What you see is not current: {}", escaped(cause)), theme::BAD)
        }
        _ => totals(app, area.width >= ROOMY),
    };
    frame.render_widget(second, Rect { y: area.y + 1, ..first });
}

fn totals(app: &App, is_roomy: bool) -> Line<'static> {
    let (owners, nodes, mut spans) = (&app.owners, &app.picture.nodes, Vec::new());
    let (held, all) = (owners.held(), owners.held() + owners.free + owners.out);
    let figure = |spans: &mut Vec<_>, number: usize, what: &str, style| {
        spans.extend([Span::styled(number.to_string(), style).bold(), format!(" {what}  ").into()]);
    };
    if all > 0 {
        spans.push(Span::styled(" GPUs ", theme::QUIET));
        if is_roomy {
            let cells = |gpus: u32| (gpus * GAUGE_CELLS).div_ceil(all) as usize;
            let (busy, out) = (cells(held), cells(held + owners.out) - cells(held));
            spans.push(Span::styled("█".repeat(busy), theme::GOOD));
            spans.push(Span::styled("▒".repeat(out), theme::BAD));
            spans.push(Span::styled(
                "░".repeat(GAUGE_CELLS as usize - busy - out) + " ",
                theme::FRAME,
            ));
        }
        figure(&mut spans, held as usize, &format!("of {all} in use"), theme::TITLE);
        figure(&mut spans, owners.free as usize, "free", theme::GOOD);
        if owners.out > 0 {
            figure(&mut spans, owners.out as usize, "out", theme::BAD);
        }
    }
    if !nodes.is_empty() {
        let up = nodes.iter().filter(|node| takes_jobs(&node.view)).count();
        spans.push(Span::styled(" Nodes ", theme::QUIET));
        figure(&mut spans, up, &format!("of {} in service", nodes.len()), theme::TITLE);
    }
    if app.picture.summary.hides_nodes {
        spans.push(Span::styled(" PrivateData hides the nodes.", theme::QUIET));
    }
    spans.into()
}

pub fn foot(frame: &mut Frame, area: Rect, app: &mut App) {
    if let Some(Prompt::Filter(_)) = app.prompt {
        let typed = escaped(app.filter_mut()).to_string();
        let line = Line::from(vec![Span::styled(" Filter: ", theme::KEY), typed.into()]);
        frame.set_cursor_position((line.width().min(usize::from(area.width - 1)) as u16, area.y));
        return frame.render_widget(line, area);
    }
    if let Some(notice) = app.notice() {
        return frame
            .render_widget(Line::styled(format!(" {notice}"), theme::WARNING).bold(), area);
    }
    let keys = match app.page {
        _ if app.detail.is_some() => "Esc back,Tab next page,↑↓ scroll,c cancel",
        Page::Nodes => "Tab queue,Enter its jobs,/ filter",
        Page::Queue => "Enter open,w why,l log,c cancel,/ filter,m mine,Tab nodes",
    };
    let hints =
        "? help,q quit".split(',').chain(keys.split(',')).filter_map(|it| it.split_once(' '));
    let spans = hints.flat_map(|(key, what)| {
        [
            Span::styled(format!(" {key} "), theme::KEY),
            Span::styled(format!("{what} "), theme::QUIET),
        ]
    });
    frame.render_widget(Line::from_iter(spans), area);
}
