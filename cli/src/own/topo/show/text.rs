//! The drawing for a terminal.

use skerry_topology::TreePart;
use skerry_topology::picture::rows::{Row, Standing, rows};
use skerry_topology::picture::scene::{Leg, Scene};

const BAR_WIDTH: f64 = 20.0;

/// A terminal's code for a style.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    Plain = 0,
    Bold = 1,
    Faint = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
    Cyan = 36,
}

#[derive(Clone)]
struct Cell {
    /// Drawn before the text, and never styled.
    lead: String,
    text: String,
    style: Style,
    is_number: bool,
}

impl Style {
    fn cell(self, text: impl Into<String>) -> Cell {
        Cell { lead: String::new(), text: text.into(), style: self, is_number: false }
    }

    fn number(self, text: impl Into<String>) -> Cell {
        Cell { is_number: true, ..self.cell(text) }
    }
}

impl Cell {
    fn indented(self) -> Self {
        Self { lead: "  ".into(), ..self }
    }

    fn width(&self) -> usize {
        self.lead.chars().count() + self.text.chars().count()
    }
}

struct Page {
    text: String,
    in_colour: bool,
}

pub fn draw(scene: &Scene, in_colour: bool) -> String {
    let mut page = Page { text: String::new(), in_colour };
    page.table([vec![Style::Bold.cell(scene.title()), Style::Plain.cell(scene.summary())]]);
    page.table(scene.grant().map(|grant| vec![Style::Green.cell(grant)]));
    page.section(None, rows(scene).iter().map(tree_row).collect());
    let islands =
        scene.island_lines().into_iter().map(|line| vec![Style::Plain.cell(line).indented()]);
    page.section(Some("Islands"), islands.collect());
    page.section(Some("Between GPUs"), matrix(scene));
    let legs = scene.legs();
    if legs.iter().any(|leg| leg.hop.rate.is_some()) {
        page.section(
            Some("Bandwidth, each way"),
            legs.iter().map(|leg| leg_row(leg, &legs)).collect(),
        );
    }
    page.text
}

fn tree_row(row: &Row) -> Vec<Cell> {
    let guide =
        |(level, &continues): (usize, &bool)| match (level + 1 == row.continues.len(), continues) {
            (true, true) => "├─ ",
            (true, false) => "└─ ",
            (false, true) => "│  ",
            (false, false) => "   ",
        };
    let style = match row.part {
        TreePart::NumaNode(_) | TreePart::Elsewhere | TreePart::Gpu(_) => Style::Bold,
        TreePart::Nic(_) => Style::Cyan,
        TreePart::HostBridge(_) | TreePart::Switch(_) => Style::Plain,
    };
    let note = match row.standing {
        Standing::InFocus => Style::Green.cell(format!("● {}", row.note)),
        Standing::Faulty => Style::Red.cell(format!("✗ {}", row.note)),
        Standing::Held | Standing::Free => Style::Yellow.cell(&row.note),
    };
    let rate = row.link.rate();
    let link_style = if row.link.is_narrow() { Style::Red } else { Style::Faint };
    vec![
        Cell {
            lead: row.continues.iter().enumerate().map(guide).collect(),
            ..style.cell(&row.name)
        },
        Style::Plain.cell(&row.about),
        Style::Faint.cell(&row.address),
        link_style.cell(rate.map(|_| row.link.to_string()).unwrap_or_default()),
        link_style.number(rate.map(|rate| rate.to_string()).unwrap_or_default()),
        note,
    ]
}

/// Nothing if all pairs are alike and an island says so.
fn matrix(scene: &Scene) -> Vec<Vec<Cell>> {
    let all = scene.machine.all_gpus();
    if matches!(scene.links_among(all)[..], [only] if !only.is_pcie()) || all.len() < 2 {
        return Vec::new();
    }
    let label = |gpu: u32| Style::Bold.cell(gpu.to_string());
    let cell = |a, b| match scene.machine.wiring.link(a, b) {
        Some(link) if link.is_pcie() => Style::Plain.cell(link.to_string()),
        Some(link) => Style::Green.cell(link.to_string()),
        None => Style::Faint.cell("·"),
    };
    let header = [Style::Plain.cell("")].into_iter().chain(all.iter().map(label)).collect();
    let row = |a| [label(a).indented()].into_iter().chain(all.iter().map(|b| cell(a, b))).collect();
    [header].into_iter().chain(all.iter().map(row)).collect()
}

fn leg_row(leg: &Leg, all: &[Leg]) -> Vec<Cell> {
    let bar =
        leg.fraction(all).map(|part| "█".repeat((part * BAR_WIDTH).round().max(1.0) as usize));
    let (style, remark) = match leg.is_slowest {
        true => (Style::Red, Style::Red.cell(format!("◀ {}", leg.remark))),
        false => (Style::Plain, Style::Faint.cell(leg.remark)),
    };
    vec![
        Style::Plain.cell(leg.title).indented(),
        Style::Plain.cell(&leg.hop.medium),
        Style::Plain.cell(&leg.whose),
        style.number(leg.rate()),
        style.cell(bar.unwrap_or_default()),
        remark,
    ]
}

impl Page {
    fn section(&mut self, heading: Option<&str>, rows: Vec<Vec<Cell>>) {
        if !rows.is_empty() {
            self.text.push('\n');
            self.table(heading.map(|heading| vec![Style::Bold.cell(heading)]));
            self.table(rows);
        }
    }

    /// Lines the cells up, and leaves out columns that are empty.
    fn table(&mut self, rows: impl IntoIterator<Item = Vec<Cell>>) {
        let rows: Vec<Vec<Cell>> = rows.into_iter().collect();
        let widest = |column| rows.iter().filter_map(|row| row.get(column)).map(Cell::width).max();
        let widths: Vec<usize> = (0_usize..).map_while(widest).collect();
        for row in &rows {
            let cells = row.iter().zip(&widths).filter(|&(_, &width)| width > 0);
            let cells: Vec<String> = cells.map(|(cell, &width)| self.padded(cell, width)).collect();
            self.text += cells.join("  ").trim_end();
            self.text.push('\n');
        }
    }

    fn padded(&self, cell: &Cell, width: usize) -> String {
        let Cell { lead, text, style, is_number } = cell;
        let text = match self.in_colour && *style != Style::Plain && !text.is_empty() {
            true => format!("\x1b[{}m{text}\x1b[0m", *style as u8),
            false => text.clone(),
        };
        let gap = " ".repeat(width - cell.width());
        if *is_number { format!("{gap}{lead}{text}") } else { format!("{lead}{text}{gap}") }
    }
}

#[cfg(test)]
mod tests {
    use skerry_model::GpuSet;

    use super::*;

    #[test]
    fn faults_are_marked_and_a_narrow_link_is_the_bottleneck() {
        let mut machine = skerry_topology::builtin("dgx-a100").unwrap();
        machine.gpus[5].slot.as_mut().unwrap().link.width = 4;
        let wiring = machine.wiring.without(GpuSet::single(1), &["mlx5_3"]);
        let usable_gpus = GpuSet::first_n(7);
        let scene = Scene { pretend: true, ..Scene::of_node("n1", machine, wiring, usable_gpus) };
        let drawing = draw(&scene, false);
        for (subject, ending) in [
            ("n1 (pretend hardware)", "of memory"),
            ("─ GPU 0", "32 GB/s"),
            ("─ GPU 1", "✗ NVLinks out"),
            ("─ GPU 7", "✗ withheld"),
            ("─ mlx5_3", "✗ withheld"),
            ("GPUs 0,2-7:", "NV12 through 6 NVSwitches"),
            ("  GPU 5  ", "◀ bottleneck"),
        ] {
            let is_shown = |line: &str| line.contains(subject) && line.ends_with(ending);
            assert!(drawing.lines().any(is_shown), "{subject} in\n{drawing}");
        }
        assert!(draw(&scene, true).contains("\x1b[31m✗ withheld\x1b[0m"));
    }
}
