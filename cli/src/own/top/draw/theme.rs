//! The colours. They are of the 256 that terminals share, and no meaning rests on them alone.

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Modifier, Style};
use skerry_model::JobState;

use super::super::owners::Owner;

const fn ink(colour: u8) -> Style {
    Style::new().fg(Color::Indexed(colour))
}

const fn label(text: u8, ground: u8) -> Style {
    ink(text).bg(Color::Indexed(ground))
}

const BLACK: u8 = 16;
const CHOSEN_GROUND: u8 = 24;
const SHADES: [u8; 12] = [75, 114, 215, 176, 80, 186, 211, 147, 108, 180, 117, 139];

pub const FRAME: Style = ink(240);
pub const QUIET: Style = ink(245);
pub const TITLE: Style = Style::new().fg(Color::Reset).add_modifier(Modifier::BOLD);
pub const KEY: Style = ink(39).add_modifier(Modifier::BOLD);
pub const GOOD: Style = ink(71);
pub const WARNING: Style = ink(172);
pub const BAD: Style = ink(167);
pub const BRAND: Style = label(231, CHOSEN_GROUND).add_modifier(Modifier::BOLD);
pub const CHOSEN: Style = label(231, CHOSEN_GROUND);
pub const ALARM: Style = label(231, 124).add_modifier(Modifier::BOLD);
pub const HIDDEN_OWNER: Style = label(BLACK, 246);

pub fn chip(owner: Owner) -> Style {
    label(BLACK, SHADES[owner.shade % SHADES.len()])
}

pub fn state(state: JobState) -> Style {
    match state {
        JobState::Running | JobState::Completed => GOOD,
        JobState::Pending | JobState::Suspended => WARNING,
        JobState::Completing | JobState::Cancelled => QUIET,
        _ => BAD,
    }
}

/// For `NO_COLOR`. What is chosen shows in reverse video instead.
pub fn drain_colours(buffer: &mut Buffer) {
    for cell in &mut buffer.content {
        if [CHOSEN.bg, ALARM.bg].contains(&Some(cell.bg)) {
            cell.modifier |= Modifier::REVERSED;
        }
        (cell.fg, cell.bg) = (Color::Reset, Color::Reset);
    }
}
