//! The list of nodes.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::super::app::{App, Cursor};
use super::super::owners::Owners;
use super::map::{gpu_cells, node_style};
use super::table::{self, Column};
use super::{memory, panel};
use crate::client::NodeUse;
use crate::slurm::display::escaped;
use crate::slurm::display::node::NodeState;

const COLUMNS: [Column; 8] = [
    Column::text("NODE", 9, 16),
    Column::text("STATE", 7, 11),
    Column::text("GPUS", 8, 16),
    Column::text("MODEL", 3, 8),
    Column::number("CPUS", 4),
    Column::number("MEMORY", 2),
    Column::text("PARTITIONS", 1, 10),
    Column::text("USERS OR REASON", 5, 15),
];

fn joined<'a>(names: impl Iterator<Item = &'a String>) -> String {
    let mut names = Vec::from_iter(names.map(|name| escaped(name).to_string()));
    names.sort();
    names.dedup();
    names.join(",")
}

fn row(node: &NodeUse, owners: &Owners) -> [Line<'static>; 8] {
    let (view, style) = (&node.view, node_style(&node.view));
    let remark = match view.reason() {
        Some(outage) => Line::styled(outage.reason.to_string(), style),
        None => joined(node.tenants.iter().map(|tenant| &tenant.user)).into(),
    };
    [
        escaped(&view.record.name).to_string().into(),
        Line::styled(NodeState::of(view).long().to_string(), style),
        gpu_cells(node, owners, None, true).into(),
        joined(view.gpus.iter().filter_map(|model| model.kind.as_ref())).into(),
        format!("{}/{}", view.allocated_cpus, view.cpus()).into(),
        format!("{}/{}", memory(view.allocated_memory), memory(view.memory)).into(),
        joined(view.partitions.iter()).into(),
        remark,
    ]
}

pub fn draw(frame: &mut Frame, area: Rect, app: &mut App) {
    let mut cursor: Cursor = std::mem::take(&mut app.node_cursor);
    let nodes = app.listed_nodes();
    let block = panel(match app.node_filter.trim() {
        "" => format!("Nodes: {}", nodes.len()),
        filter => format!("Nodes with {}: {}", escaped(filter), nodes.len()),
    });
    let inner = block.inner(area);
    frame.render_widget(block, area);
    let height = inner.height.saturating_sub(1).into();
    let window = cursor.window(nodes.len(), height);
    let chosen = cursor.row - window.start;
    let rows = nodes[window].iter().map(|node| row(node, &app.owners));
    table::draw(frame, inner, &COLUMNS, rows.collect(), chosen);
    (app.node_cursor, app.page_rows) = (cursor, height);
}
