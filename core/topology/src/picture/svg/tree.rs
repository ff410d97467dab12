//! The picture's tree. Each device has a line of its own, and each hub sits level with the middle
//! of its children.

use crate::{HopKind, NicRole, TreePart};
use skerry_model::GpuSet;

use super::MARGIN;
use super::canvas::{Canvas, Frame, width_of};
use crate::picture::rows::{Row, Standing, rows};
use crate::picture::scene::{Leg, Scene};

const PADDING: f64 = 10.0;
const BOX_HEIGHT: f64 = 34.0;
const PITCH: f64 = 40.0;
const HUB_WIDTH: f64 = 124.0;
/// Between columns, with room for a rate.
const GAP: f64 = 76.0;

pub fn draw(canvas: &mut Canvas, scene: &Scene, legs: &[Leg], top: f64) -> f64 {
    let rows = rows(scene);
    let (frames, panels) = lay_out(&rows, top);
    panels.iter().for_each(|&panel| canvas.rectangle("panel", panel));
    for (index, (row, &frame)) in rows.iter().zip(&frames).enumerate() {
        if let Some(parent) = parent_of(&rows, index) {
            edge(canvas, row, frames[parent], frame, is_slowest(legs, row, false));
        }
        card(canvas, scene, row, frame, is_slowest(legs, row, true));
    }
    let frame_of =
        |gpu| rows.iter().position(|row| row.part == TreePart::Gpu(gpu)).map(|at| frames[at]);
    let mut x = panels.first().map_or(0.0, |panel| panel.right());
    for island in scene.machine.wiring.islands() {
        let members: Vec<_> = island.iter().filter_map(|gpu| Some((gpu, frame_of(gpu)?))).collect();
        if scene.is_switched(island) {
            x = nvswitch(canvas, scene, island, &members, x + 44.0);
        } else {
            arcs(canvas, scene, island, &members);
        }
    }
    panels.last().map_or(top, |panel| panel.y + panel.height + PADDING)
}

fn parent_of(rows: &[Row], index: usize) -> Option<usize> {
    let depth = rows[index].continues.len().checked_sub(1)?;
    rows[..index].iter().rposition(|row| row.continues.len() == depth)
}

/// A frame for each row, and one around each NUMA node.
fn lay_out(rows: &[Row], top: f64) -> (Vec<Frame>, Vec<Frame>) {
    let widest = |of: &dyn Fn(&Row) -> f64| rows.iter().map(of).fold(0.0, f64::max);
    let hub_width =
        widest(&|row| if row.is_device() { 0.0 } else { width_of(&row.about) * 0.85 + 16.0 });
    let hub_width = hub_width.max(HUB_WIDTH);
    let device_width =
        widest(&|row| if row.is_device() { card_width(row) } else { 0.0 }).max(HUB_WIDTH);
    let column = |depth: f64| MARGIN + PADDING + depth * (hub_width + GAP);
    let devices_x = column(widest(&|row| row.continues.len() as f64));
    let width = devices_x + device_width.max(hub_width) + PADDING - MARGIN;

    let (mut frames, mut panels, mut y) =
        (Vec::new(), Vec::<Frame>::new(), top - 3.0 * PADDING + 6.0);
    for (index, row) in rows.iter().enumerate() {
        let depth = row.continues.len();
        if depth == 0 {
            y += 3.0 * PADDING - 6.0;
            panels.push(Frame { x: MARGIN, y, width, height: 0.0 });
        }
        let (x, width) = if row.is_device() {
            (devices_x, device_width)
        } else {
            (column(depth as f64), hub_width)
        };
        frames.push(Frame { x, y: y + PADDING, width, height: BOX_HEIGHT });
        if rows.get(index + 1).is_none_or(|next| next.continues.len() <= depth) {
            y += PITCH;
        }
        if let Some(panel) = panels.last_mut() {
            panel.height = y - panel.y + 2.0 * PADDING - (PITCH - BOX_HEIGHT);
        }
    }
    for index in (0..rows.len()).rev() {
        let mut children = (index..rows.len()).filter(|&row| parent_of(rows, row) == Some(index));
        if let Some(first) = children.next() {
            frames[index].y =
                frames[first].y.midpoint(frames[children.next_back().unwrap_or(first)].y);
        }
    }
    (frames, panels)
}

fn card_width(row: &Row) -> f64 {
    let upper = width_of(&row.name) * 1.15 + width_of(&row.note) * 0.85;
    upper.max((width_of(&row.about) + width_of(&row.address)) * 0.82) + 32.0
}

/// Whether the row's PCIe link, or else its port, is among the slowest hops.
fn is_slowest(legs: &[Leg], row: &Row, at_port: bool) -> bool {
    legs.iter().filter(|leg| leg.is_slowest && leg.hop.parts.contains(&row.part)).any(|leg| {
        leg.hop.kind != HopKind::GpuToGpu && at_port == (leg.hop.kind == HopKind::NicToNetwork)
    })
}

fn edge(canvas: &mut Canvas, row: &Row, from: Frame, to: Frame, is_slowest: bool) {
    let (bend, y) = (from.right() + 14.0, to.middle());
    canvas.path("", &format!("M{} {}H{bend}V{y}", from.right(), from.middle()));
    let is_marked = is_slowest || row.link.is_narrow();
    canvas.path(if is_marked { "slow" } else { "" }, &format!("M{bend} {y}H{}", to.x));
    if let Some(rate) = row.link.rate() {
        let class = if is_marked { "small end worst" } else { "small end faint" };
        canvas.text(class, to.x - 6.0, y - 5.0, &rate.to_string());
    }
}

fn card(canvas: &mut Canvas, scene: &Scene, row: &Row, frame: Frame, is_slowest: bool) {
    let mut nics = scene.machine.wiring.nics.iter();
    let class = match (row.standing, &row.part) {
        (Standing::Faulty, _) => "faulty",
        (Standing::InFocus, _) => "focus",
        (Standing::Held, _) => "held",
        (_, TreePart::Gpu(_)) => "gpu",
        (_, TreePart::Nic(name))
            if nics.any(|nic| nic.name == *name && nic.role == NicRole::Compute) =>
        {
            "nic"
        }
        (_, TreePart::Nic(_)) => "spare",
        _ => "hub",
    };
    canvas.rectangle(class, frame);
    let (left, right) = (frame.x + 8.0, frame.right() - 8.0);
    let is_bare = row.about.is_empty() && row.address.is_empty();
    let (upper, lower) = (frame.y + if is_bare { 21.0 } else { 15.0 }, frame.y + 28.0);
    let is_major = row.is_device() || row.continues.is_empty();
    canvas.text(if is_major { "strong" } else { "" }, left, upper, &row.name);
    canvas.text("small end", right, upper, &row.note);
    canvas.text(if is_slowest { "small worst" } else { "small faint" }, left, lower, &row.about);
    match row.is_device() {
        true => canvas.text("small faint end", right, lower, &row.address),
        false => canvas.text("small faint", left, lower, &row.address),
    }
}

/// One bar at `x` that all the island's GPUs join. Gives where it ends.
fn nvswitch(
    canvas: &mut Canvas,
    scene: &Scene,
    island: GpuSet,
    members: &[(u32, Frame)],
    x: f64,
) -> f64 {
    let levels = || members.iter().map(|(_, frame)| frame.middle());
    let (top, bottom) = (levels().fold(f64::MAX, f64::min), levels().fold(0.0, f64::max));
    for &(gpu, frame) in members {
        let best = island.iter().filter_map(|peer| scene.machine.wiring.link(gpu, peer)).max();
        let Some(link) = best else { continue };
        canvas.bundle(link.bundled(), &format!("M{} {}H{x}", frame.right(), frame.middle()));
        canvas.text("small end faint", x - 6.0, frame.middle() - 8.0, &link.to_string());
    }
    let bar = Frame { x, y: top - 17.0, width: 28.0, height: bottom - top + 34.0 };
    canvas.rectangle("nvswitch", bar);
    canvas.upright_text("strong light", x + 14.0, bar.middle(), "NVSwitch");
    bar.right()
}

/// A curve for each pair that is linked directly, and above them a key to their thicknesses.
fn arcs(canvas: &mut Canvas, scene: &Scene, island: GpuSet, members: &[(u32, Frame)]) {
    for (position, &(a, from)) in members.iter().enumerate() {
        for &(b, to) in &members[position + 1..] {
            let Some(link) = scene.machine.wiring.link(a, b).filter(|link| !link.is_pcie()) else {
                continue;
            };
            let (x, start, end) = (from.right(), from.middle(), to.middle());
            let pull = (x + 26.0 + (end - start).abs() * 0.5).round();
            let outline = format!("M{x} {start}C{pull} {start} {pull} {end} {x} {end}");
            canvas.bundle(link.bundled(), &outline);
            canvas.reach(pull);
        }
    }
    let Some(&(_, top)) = members.iter().min_by(|a, b| a.1.y.total_cmp(&b.1.y)) else { return };
    let (mut x, y) = (top.right() + 24.0, top.y + 2.0);
    for link in scene.links_among(island).into_iter().filter(|link| !link.is_pcie()) {
        let name = link.to_string();
        canvas.bundle(link.bundled(), &format!("M{x} {y}h14"));
        canvas.text("small faint", x + 18.0, y + 4.0, &name);
        x += (24.0 + width_of(&name)).round();
    }
}
