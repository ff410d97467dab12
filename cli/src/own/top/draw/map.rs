//! Every node's GPUs at a glance.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use skerry_model::{JobId, NodeView};

use super::super::app::App;
use super::super::owners::Owners;
use super::super::picture::{Gpu, gpus, takes_jobs};
use super::{aside, panel, theme};
use crate::client::NodeUse;
use crate::slurm::display::escaped;
use crate::slurm::display::node::NodeState;

const GAP: usize = 2;
/// The frame and the legend.
const OTHER_LINES: u16 = 3;
/// How wide a node without GPUs draws its CPUs.
const CPU_CELLS: usize = 8;

pub fn node_style(node: &NodeView) -> Style {
    match (takes_jobs(node), node.record.health.withheld.is_empty()) {
        (false, _) => theme::BAD,
        (true, false) => theme::WARNING,
        (true, true) => theme::QUIET,
    }
}

/// With `is_wide`, each GPU takes two cells.
pub fn gpu_cells(
    node: &NodeUse,
    owners: &Owners,
    chosen: Option<JobId>,
    is_wide: bool,
) -> Vec<Span<'static>> {
    let cell = |gpu| {
        let (mark, style, is_chosen) = match gpu {
            Gpu::Free => ('·', theme::QUIET, false),
            Gpu::Out => ('x', theme::BAD, false),
            Gpu::Held(tenant) => {
                match tenant.and_then(|it| Some((owners.get(&it.user)?, JobId(it.job)))) {
                    Some((owner, job)) => (owner.letter, theme::chip(owner), Some(job) == chosen),
                    None => ('#', theme::HIDDEN_OWNER, false),
                }
            }
        };
        let style = if is_chosen { theme::BRAND } else { style };
        Span::styled(format!("{mark}{}", if is_wide { " " } else { "" }), style)
    };
    gpus(node).map(cell).collect()
}

fn cpu_cells(node: &NodeView) -> Vec<Span<'static>> {
    let busy = (node.allocated_cpus as usize * CPU_CELLS)
        .div_ceil(node.cpus().max(1) as usize)
        .min(CPU_CELLS);
    vec![
        Span::styled("━".repeat(busy), theme::GOOD),
        Span::styled("─".repeat(CPU_CELLS - busy), theme::FRAME),
    ]
}

fn legend(owners: &Owners, room: usize) -> Line<'static> {
    let entry = |mark: char, style, words: String| {
        [Span::styled(format!("{mark} "), style), format!(" {words}  ").into()]
    };
    let mut line = Line::from_iter([
        Span::styled("· free  ", theme::QUIET),
        Span::styled("x out  ", theme::BAD),
    ]);
    if owners.hidden > 0 {
        line.extend(entry('#', theme::HIDDEN_OWNER, format!("others {}", owners.hidden)));
    }
    let all = owners.largest_first();
    for (at, (name, owner)) in all.iter().enumerate() {
        let spans =
            entry(owner.letter, theme::chip(*owner), format!("{} {}", escaped(name), owner.gpus));
        let rest = format!("+{} more", all.len() - at);
        let after = if at + 1 < all.len() { rest.len() } else { 0 };
        if line.width() + spans.iter().map(Span::width).sum::<usize>() + after > room + GAP {
            line.push_span(Span::styled(rest, theme::QUIET));
            break;
        }
        line.extend(spans);
    }
    line
}

/// Gives the number of lines that it has used.
pub fn draw(frame: &mut Frame, area: Rect, app: &App) -> u16 {
    let nodes = &app.picture.nodes;
    let Some(name_width) = nodes.iter().map(|node| node.view.record.name.len()).max() else {
        return 0;
    };
    let (room, most_rows) = (usize::from(area.width - 4), usize::from(area.height - OTHER_LINES));
    let state_of = |node: &NodeUse| NodeState::of(&node.view).compact().to_string();
    let state_width = nodes.iter().map(|node| state_of(node).len()).max().unwrap_or(0);
    let width = |is_wide: bool| {
        let cells = |node| match gpus(node).count() {
            0 => CPU_CELLS,
            gpus => gpus << usize::from(is_wide),
        };
        let label = name_width + 1 + if is_wide { state_width + 1 } else { 0 };
        label + nodes.iter().map(cells).max().unwrap_or(0) + GAP
    };
    let is_wide = (room + GAP) / width(true) * most_rows >= nodes.len();
    let width = width(is_wide);
    let columns = ((room + GAP) / width).max(1);
    let rows = nodes.len().div_ceil(columns).min(most_rows);

    // Of a cluster that does not fit, the part with the chosen job is shown.
    let (chosen, page) = (app.chosen_job().map(|view| view.job.id), rows * columns);
    let holds_chosen = |node: &NodeUse| node.tenants.iter().any(|it| Some(JobId(it.job)) == chosen);
    let first = nodes.iter().position(holds_chosen).unwrap_or(0) / page * page;
    let shown = &nodes[first..nodes.len().min(first + page)];
    let part = (shown.len() < nodes.len()).then(|| {
        format!("{}-{} of {}: Tab lists all", first + 1, first + shown.len(), nodes.len())
    });
    let block = panel("Nodes").title(aside(part.unwrap_or_default()));
    let area = Rect { height: rows as u16 + OTHER_LINES, ..area };
    let inner = block.inner(area);
    frame.render_widget(block, area);
    let pitch = (room + GAP) / columns;
    for (at, node) in shown.iter().enumerate() {
        let (name, style) = (escaped(&node.view.record.name).to_string(), node_style(&node.view));
        let name = Span::raw(format!("{name:name_width$} "));
        let name = if holds_chosen(node) { name.bold() } else { name };
        let mut line =
            Line::from(if style == theme::QUIET { name } else { name.patch_style(style) });
        line.extend(
            is_wide.then(|| Span::styled(format!("{:state_width$} ", state_of(node)), style)),
        );
        line.extend(match node.view.gpus.is_empty() {
            true => cpu_cells(&node.view),
            false => gpu_cells(node, &app.owners, chosen, is_wide),
        });
        let (x, y) = (inner.x + (at / rows * pitch) as u16, inner.y + (at % rows) as u16);
        frame.render_widget(line, Rect::new(x, y, width as u16, 1).intersection(inner));
    }
    frame.render_widget(
        legend(&app.owners, room),
        Rect { y: inner.bottom() - 1, height: 1, ..inner },
    );
    area.height
}
