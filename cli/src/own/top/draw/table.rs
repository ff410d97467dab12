//! A list whose columns take the room that their cells need, and give way when there is too little.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::theme;

const GAP: usize = 2;

pub struct Column {
    title: &'static str,
    /// The column with the lowest goes first.
    worth: u8,
    /// It may be cut to this width.
    least: usize,
    is_number: bool,
}

impl Column {
    pub const fn text(title: &'static str, worth: u8, least: usize) -> Self {
        Self { title, worth, least, is_number: false }
    }

    pub const fn number(title: &'static str, worth: u8) -> Self {
        Self { title, worth, least: usize::MAX, is_number: true }
    }
}

/// Zero for a column that is left out.
fn widths<const N: usize>(columns: &[Column; N], rows: &[[Line; N]], room: usize) -> [usize; N] {
    let wanted: [usize; N] = std::array::from_fn(|at| {
        rows.iter().map(|row| row[at].width()).fold(columns[at].title.len(), usize::max)
    });
    let mut widths: [usize; N] = std::array::from_fn(|at| wanted[at].min(columns[at].least));
    let used =
        |widths: &[usize; N]| widths.iter().filter(|&&it| it > 0).map(|it| it + GAP).sum::<usize>();
    while used(&widths) > room + GAP
        && let Some(at) = (0..N).filter(|&at| widths[at] > 0).min_by_key(|&at| columns[at].worth)
    {
        widths[at] = 0;
    }
    for _ in used(&widths)..room + GAP {
        let cut = (0..N).filter(|&at| (1..wanted[at]).contains(&widths[at]));
        let Some(at) = cut.min_by_key(|&at| widths[at]) else { break };
        widths[at] += 1;
    }
    widths
}

/// Draws a line of titles, and the rows below it.
pub fn draw<const N: usize>(
    frame: &mut Frame,
    area: Rect,
    columns: &[Column; N],
    rows: Vec<[Line; N]>,
    chosen: usize,
) {
    let widths = widths(columns, &rows, area.width.into());
    let titles = columns.each_ref().map(|column| Line::styled(column.title, theme::QUIET));
    for (number, (row, whole)) in [titles].into_iter().chain(rows).zip(area.rows()).enumerate() {
        let mut x = area.x;
        for ((cell, column), width) in
            row.into_iter().zip(columns).zip(widths).filter(|it| it.1 > 0)
        {
            let (place, is_cut) = (Rect { x, width: width as u16, ..whole }, cell.width() > width);
            frame.render_widget(if column.is_number { cell.right_aligned() } else { cell }, place);
            if is_cut {
                frame.render_widget(
                    Span::raw("…"),
                    Rect { x: place.right() - 1, width: 1, ..place },
                );
            }
            x = x.saturating_add((width + GAP) as u16);
        }
        if number == chosen + 1 {
            // Owners' colours stay.
            for place in whole.positions() {
                let cell = &mut frame.buffer_mut()[place];
                if cell.bg == ratatui::style::Color::Reset {
                    cell.set_style(theme::CHOSEN);
                }
            }
        }
    }
}
