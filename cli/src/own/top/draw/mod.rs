//! Drawing the screen. Users' text gets here only through `Text`'s escaping or the log's cleaner.

mod bars;
mod detail;
mod map;
mod nodes;
mod queue;
mod table;
mod theme;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Clear, Padding, Paragraph, Wrap};
use skerry_model::Timestamp;

use super::app::{App, Page, Prompt};
use super::keys::HELP;

const LEAST_WIDTH: u16 = 30;
const LEAST_HEIGHT: u16 = 7;
/// Below this the queue gets all the room.
const LEAST_HEIGHT_FOR_MAP: u16 = 14;

pub fn everything(frame: &mut Frame, app: &mut App, now: Timestamp) {
    let area = frame.area();
    if area.width < LEAST_WIDTH || area.height < LEAST_HEIGHT {
        let plea = format!("Too small: top needs {LEAST_WIDTH} by {LEAST_HEIGHT}. q quits.");
        return frame.render_widget(Paragraph::new(plea).wrap(Wrap { trim: true }), area);
    }
    let heights = [Constraint::Length(2), Constraint::Fill(1), Constraint::Length(1)];
    let [head, mut body, foot] = Layout::vertical(heights).areas(area);
    bars::head(frame, head, app, now);
    bars::foot(frame, foot, app);
    if app.page == Page::Queue && app.detail.is_none() {
        if app.shows_map && body.height >= LEAST_HEIGHT_FOR_MAP {
            let used = map::draw(frame, Rect { height: body.height / 2, ..body }, app);
            body = Rect { y: body.y + used, height: body.height - used, ..body };
        }
        queue::draw(frame, body, app, now);
    } else if let Some(open) = &mut app.detail {
        app.page_rows = detail::draw(frame, body, open, now);
    } else {
        nodes::draw(frame, body, app);
    }
    match &app.prompt {
        Some(Prompt::Help) => {
            let line = |&(keys, what): &(&str, &'static str)| {
                Line::from(vec![Span::styled(format!("{keys:11}"), theme::KEY), what.into()])
            };
            pop_up(frame, "Keys", HELP.iter().map(line).collect());
        }
        Some(Prompt::Cancel(_, title)) => {
            let keys =
                vec![Span::styled("y", theme::KEY), " cancels it; any other key does not.".into()];
            pop_up(frame, "Cancel?", vec![Line::from(format!("Job {title}")).bold(), keys.into()]);
        }
        Some(Prompt::Filter(_)) | None => {}
    }
    if !app.has_colour {
        theme::drain_colours(frame.buffer_mut());
    }
}

fn panel<'a>(title: impl Into<Span<'a>>) -> Block<'a> {
    let title = Line::from(vec![" ".into(), title.into().style(theme::TITLE), " ".into()]);
    let block = Block::bordered().border_type(BorderType::Rounded).border_style(theme::FRAME);
    block.title(title).padding(Padding::horizontal(1))
}

/// For a panel's right corner.
fn aside(text: String) -> Line<'static> {
    Line::styled(if text.is_empty() { text } else { format!(" {text} ") }, theme::QUIET)
        .right_aligned()
}

fn pop_up(frame: &mut Frame, title: &str, lines: Vec<Line>) {
    let widest = lines.iter().map(Line::width).max().unwrap_or(0).min(200) as u16;
    let size = [widest + 4, lines.len() as u16 + 2].map(Constraint::Length);
    let area = frame.area().centered(size[0], size[1]);
    frame.render_widget(Clear, area);
    frame.render_widget(Paragraph::new(lines).block(panel(title).border_style(theme::KEY)), area);
}

/// `512M`, `64G` or `2.0T`.
fn memory(amount: skerry_model::Megabytes) -> String {
    match amount.0 {
        megabytes @ ..1024 => format!("{megabytes}M"),
        megabytes @ ..1_048_576 => format!("{}G", (megabytes + 512) / 1024),
        megabytes => format!("{:.1}T", megabytes as f64 / 1_048_576.0),
    }
}
