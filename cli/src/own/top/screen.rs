//! Taking over the terminal, and giving it back however the command ends.

use std::io::{self, IsTerminal};
use std::mem::ManuallyDrop;

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, killpg};
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{self, Event};
use ratatui::crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::crossterm::{cursor, execute};
use ratatui::{DefaultTerminal, Frame, Terminal};
use tokio::sync::mpsc;

pub fn check() -> Result<()> {
    let instead = "for plain text, use squeue, sinfo or skerry wait";
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        bail!("top needs a terminal for its input and output (with ssh, add -t); {instead}");
    }
    if std::env::var_os("TERM").is_some_and(|name| name == "dumb") {
        bail!("top needs a terminal that can move its cursor, and TERM is dumb; {instead}");
    }
    Ok(())
}

/// The kernel then refuses to treat it as a terminal.
pub fn has_hung_up() -> bool {
    !io::stdin().is_terminal()
}

/// Keys and changes of size.
pub fn events() -> Result<mpsc::Receiver<Event>> {
    let (sender, events) = mpsc::channel(64);
    let read =
        move || while event::read().is_ok_and(|event| sender.blocking_send(event).is_ok()) {};
    std::thread::Builder::new().spawn(read).context("cannot start a thread")?;
    Ok(events)
}

fn enter() -> io::Result<()> {
    terminal::enable_raw_mode()?;
    execute!(io::stdout(), EnterAlternateScreen)
}

fn leave() {
    if terminal::is_raw_mode_enabled().unwrap_or(true) {
        execute!(io::stdout(), LeaveAlternateScreen, cursor::Show).ok();
        terminal::disable_raw_mode().ok();
    }
}

/// Ratatui's own `drop` is left out, since it panics on a terminal that has hung up.
pub struct Screen(ManuallyDrop<DefaultTerminal>);

impl Screen {
    pub fn take() -> io::Result<Self> {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            leave();
            report(panic);
        }));
        let screen = Self(ManuallyDrop::new(Terminal::new(CrosstermBackend::new(io::stdout()))?));
        enter().map(|()| screen)
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> Result<()> {
        if !terminal::is_raw_mode_enabled()? {
            bail!("top has met a bug, and stops");
        }
        self.0.draw(draw).map(drop).context("cannot write to the terminal")
    }

    /// Makes the next drawing a whole one.
    pub fn wipe(&mut self) -> io::Result<()> {
        let size = self.0.size()?;
        self.0.resize(size.into())
    }

    /// Does what Ctrl-Z does outside raw mode, and returns once the shell has resumed the command.
    pub fn suspend(&mut self) -> io::Result<()> {
        leave();
        killpg(nix::unistd::getpgrp(), Signal::SIGTSTP)?;
        enter()?;
        self.wipe()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        leave();
    }
}
