//! What each key does.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use skerry_model::{JobRef, Text};

use super::app::{App, ON_NODE, Page, Prompt};
use super::detail::{Detail, Tab};
use crate::own::logs::place::Stream;
use crate::own::why::exactly;
use crate::slurm::display::{escaped, job as shown};

const MAX_FILTER_BYTES: usize = 256;

pub const HELP: &[(&str, &str)] = &[
    ("↑ ↓  k j", "Move; also PgUp, PgDn, Home and End"),
    ("Enter", "Open a job, or list a node's jobs"),
    ("w", "Why the job waits, or why it ended"),
    ("l  e", "The end of its output, or of its errors"),
    ("c", "Cancel it, after a question"),
    ("/", "Filter by words; node:NAME picks a node's jobs"),
    ("m", "Only my jobs, or everyone's"),
    ("Tab", "Queue or nodes; in a job, its next page"),
    ("g", "Hide or show the map of GPUs"),
    ("Esc", "Go back, or clear the filter"),
    ("q  Ctrl-C", "Quit"),
];

/// What a key asks of the world outside.
#[derive(Debug, PartialEq, Eq)]
pub enum Wish {
    Quit,
    Redraw,
    Suspend,
    Cancel(JobRef),
}

impl App {
    pub fn press(&mut self, key: KeyEvent) -> Option<Wish> {
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return match key.code {
                KeyCode::Char('c') => Some(Wish::Quit),
                KeyCode::Char('l') => Some(Wish::Redraw),
                KeyCode::Char('z') => Some(Wish::Suspend),
                KeyCode::Char('h') => self.press(KeyCode::Backspace.into()),
                KeyCode::Char('j') => self.press(KeyCode::Enter.into()),
                _ => None,
            };
        }
        // Esc and a key right after it arrive as that key with Alt.
        if key.modifiers.contains(KeyModifiers::ALT) {
            self.press(KeyCode::Esc.into());
        }
        self.hush();
        match (self.prompt.take(), key.code) {
            (Some(Prompt::Cancel(job, _)), KeyCode::Char('y' | 'Y')) => {
                return Some(Wish::Cancel(job));
            }
            (Some(Prompt::Cancel(..)), _) => self.say("Nothing was cancelled."),
            (Some(Prompt::Help), _) => {}
            (Some(Prompt::Filter(before)), key) => self.edit_filter(before, key),
            (None, KeyCode::Char('q')) => return Some(Wish::Quit),
            (None, key) => self.command(key),
        }
        None
    }

    fn edit_filter(&mut self, before: String, key: KeyCode) {
        let filter = self.filter_mut();
        match key {
            KeyCode::Enter => return,
            KeyCode::Esc => return *filter = before,
            KeyCode::Backspace => drop(filter.pop()),
            KeyCode::Char(typed) if !Text::is_unsafe(typed) && filter.len() < MAX_FILTER_BYTES => {
                filter.push(typed)
            }
            _ => {}
        }
        self.prompt = Some(Prompt::Filter(before));
    }

    fn command(&mut self, key: KeyCode) {
        let page = self.page_rows.max(1).cast_signed();
        match key {
            KeyCode::Up | KeyCode::Char('k') => self.go(-1),
            KeyCode::Down | KeyCode::Char('j') => self.go(1),
            KeyCode::PageUp => self.go(-page),
            KeyCode::PageDown | KeyCode::Char(' ') => self.go(page),
            KeyCode::Home => self.go(-isize::MAX),
            KeyCode::End => self.go(isize::MAX),
            KeyCode::Char('?' | 'h') | KeyCode::F(1) => self.prompt = Some(Prompt::Help),
            KeyCode::Char('w') => self.open(Tab::Why),
            KeyCode::Char('l') => self.open(Tab::Log(Stream::Output)),
            KeyCode::Char('e') => self.open(Tab::Log(Stream::Errors)),
            KeyCode::Char('c') => self.ask_to_cancel(),
            KeyCode::Char('m') => self.only_mine ^= true,
            KeyCode::Char('g') => self.shows_map ^= true,
            KeyCode::Char('/') => {
                self.detail = None;
                self.prompt = Some(Prompt::Filter(self.filter_mut().clone()));
            }
            KeyCode::Enter if self.page == Page::Nodes => self.list_jobs_of_node(),
            KeyCode::Enter => self.open(Tab::Facts),
            KeyCode::Tab | KeyCode::Right => self.turn(1),
            KeyCode::BackTab | KeyCode::Left => self.turn(Tab::ALL.len() - 1),
            KeyCode::Esc if self.detail.is_some() => self.detail = None,
            KeyCode::Esc if self.filter_mut().is_empty() => self.page = Page::Queue,
            KeyCode::Esc => self.filter_mut().clear(),
            _ => {}
        }
    }

    /// A job's pages are held to their length when they are drawn.
    fn go(&mut self, down: isize) {
        let (nodes, jobs) = (self.listed_nodes().len(), self.picture.job_count());
        let (place, down, count) = match &mut self.detail {
            Some(Detail { tab: Tab::Log(_), scroll, .. }) => (scroll, -down, usize::MAX),
            Some(Detail { scroll, .. }) => (scroll, down, usize::MAX),
            None if self.page == Page::Nodes => (&mut self.node_cursor.row, down, nodes),
            None => (&mut self.job_cursor.row, down, jobs),
        };
        *place = place.saturating_add_signed(down).min(count.saturating_sub(1));
    }

    fn turn(&mut self, steps: usize) {
        match &mut self.detail {
            Some(detail) => {
                let at = Tab::ALL.iter().position(|&tab| tab == detail.tab).unwrap_or(0);
                detail.turn_to(Tab::ALL[(at + steps) % Tab::ALL.len()]);
            }
            None if self.page == Page::Queue => self.page = Page::Nodes,
            None => self.page = Page::Queue,
        }
    }

    fn open(&mut self, tab: Tab) {
        if let Some(detail) = &mut self.detail {
            detail.turn_to(tab);
        } else if self.page == Page::Queue {
            self.detail = self.chosen_job().map(|view| Detail::open(view.clone(), tab));
        }
    }

    fn list_jobs_of_node(&mut self) {
        let name =
            self.listed_nodes().get(self.node_cursor.row).map(|it| it.view.record.name.clone());
        if let Some(name) = name {
            (self.job_filter, self.page) = (format!("{ON_NODE}{name}"), Page::Queue);
        }
    }

    /// The question holds the job, so that the answer cannot meet another.
    fn ask_to_cancel(&mut self) {
        let chosen = self.chosen_job().filter(|_| self.page == Page::Queue);
        let Some(view) = self.detail.as_ref().map(|detail| &detail.view).or(chosen) else { return };
        let job = &view.job;
        let title =
            format!("{} ({}) of {}", shown::id(job), job.spec.name, escaped(&job.owner.user));
        self.prompt = Some(Prompt::Cancel(exactly(job), title));
    }
}
