//! The screens, drawn into memory.

use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::Buffer;
use ratatui::crossterm::event::KeyCode;
use ratatui::style::{Color, Modifier};
use skerry_model::{GpuSet, JobId, JobView};
use skerry_proto::v1::{QueueSummary, Tenant};

use super::app::App;
use super::keys::Wish;
use super::log::{LogTail, lines_of};
use crate::client::{JobRound, News, NodeUse, QueueRound};
use crate::own::logs::place::Stream;
use crate::slurm::display::fixtures::{self, STARTED};

fn round(jobs: Vec<JobView>, controller_started: i64) -> QueueRound {
    let order = jobs.iter().map(|view| view.job.id.0).collect();
    let summary = Some(QueueSummary { order, controller_started, ..Default::default() });
    let mut nodes = Vec::from_iter(
        fixtures::cluster().nodes.into_iter().map(|view| NodeUse { view, tenants: vec![] }),
    );
    nodes[0].view.allocated_gpus = GpuSet::first_n(3);
    nodes[0].tenants.push(Tenant { job: 1, user: "alice".into(), gpus: 0b11 });
    nodes[1].view.record.drained = true;
    QueueRound { jobs: JobRound { jobs, gone: vec![] }, nodes, gone_nodes: vec![], summary }
}

fn jobs() -> Vec<JobView> {
    let hostile =
        |id| fixtures::waiting(id, |_, spec, _| spec.name = "\x1b]0;x\x07\n実\u{202e}".into());
    vec![
        fixtures::waiting(1, |job, _, _| fixtures::start(job, &["n1"])),
        hostile(2),
        fixtures::array(3, "1-9"),
    ]
}

fn busy(has_colour: bool) -> App {
    let mut app = App::new(String::new(), false, has_colour);
    app.hear(News::Snapshot(round(jobs(), 1)));
    app
}

fn press(app: &mut App, keys: &str) -> Option<Wish> {
    let code = |key| match key {
        '\n' => KeyCode::Enter,
        '\t' => KeyCode::Tab,
        '\x1b' => KeyCode::Esc,
        key => KeyCode::Char(key),
    };
    keys.chars().fold(None, |_, key| app.press(code(key).into()))
}

fn drawn(app: &mut App, width: u16, height: u16) -> Buffer {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| super::draw::everything(frame, app, STARTED)).unwrap().buffer.clone()
}

fn text(app: &mut App) -> String {
    drawn(app, 120, 30).content.iter().map(|cell| cell.symbol()).collect()
}

#[test]
fn gpus_show_their_owner_or_their_state() {
    let screen = text(&mut busy(true));
    for part in [
        "A A # · · · · ·",
        "drain x x x x x x x x",
        "3 of 32 in use",
        "21 free",
        "8 out",
        "A  alice 2",
    ] {
        assert!(screen.contains(part), "{part} in {screen}");
    }
}

#[test]
fn every_page_fits_every_size_and_holds_no_control_character() {
    for keys in ["", "?", "jc", "j\n", "jw", "jl", "\t", "/実"] {
        let mut app = busy(true);
        press(&mut app, keys);
        if let Some(detail) = &mut app.detail {
            let lines = lines_of(b"\x1b[31mred\x07\n10%\r20%\r\n\xff");
            assert_eq!(lines, ["red\\x07", "20%", "\\xff"]);
            detail.log = Some(LogTail { stream: Stream::Output, caption: "file".into(), lines });
            detail.why = Some("an \x1b[2J error".into());
        }
        for width in [0, 1, 29, 30, 31, 45, 80, 200] {
            for height in [0, 1, 6, 7, 8, 16, 17, 40] {
                let cells = drawn(&mut app, width, height).content;
                assert!(
                    !cells.iter().any(|cell| cell.symbol().contains(skerry_model::Text::is_unsafe))
                );
            }
        }
    }
    assert!(text(&mut busy(true)).contains(r"\x1b]0;x\x07\n実"));
}

#[test]
fn without_colour_the_choice_is_still_seen() {
    let cells = drawn(&mut busy(false), 80, 24).content;
    assert!(cells.iter().all(|cell| (cell.fg, cell.bg) == (Color::Reset, Color::Reset)));
    let reversed = cells.iter().filter(|cell| cell.modifier.contains(Modifier::REVERSED));
    assert!(String::from_iter(reversed.map(|cell| cell.symbol())).contains("RUNNING"));
}

#[test]
fn a_cancel_needs_a_yes_and_meets_the_job_that_was_asked_about() {
    let mut app = busy(true);
    assert_eq!(press(&mut app, "jc\n"), None);
    press(&mut app, "c");
    let mut without = round(jobs().split_off(2), 1);
    without.jobs.gone = vec![JobId(1), JobId(2)];
    app.hear(News::Changes(without));
    assert_eq!(press(&mut app, "y"), Some(Wish::Cancel("2".parse().unwrap())));
    assert_eq!(press(&mut app, "cy"), Some(Wish::Cancel("3_[1-9]".parse().unwrap())));
}

#[test]
fn the_choice_stays_with_its_job_through_a_restart_that_is_told_of() {
    let mut app = busy(true);
    press(&mut app, "j");
    app.hear(News::Lost("no socket".into()));
    assert!(text(&mut app).contains("not current: no socket"));
    app.hear(News::Snapshot(round(jobs().split_off(1), 2)));
    assert_eq!(app.chosen_job().unwrap().job.id, JobId(2));
    assert!(text(&mut app).contains("The controller has restarted"));
}

#[test]
fn the_filter_goes_to_the_controller_and_escape_takes_it_back() {
    let mut app = busy(true);
    press(&mut app, "/quick  Fox\n/y\x1b");
    assert_eq!(app.request().search, ["quick", "Fox"]);
    press(&mut app, "\t/drain\n\n");
    assert_eq!((app.request().filter.unwrap().nodes, app.request().search), ("n2".into(), vec![]));
    press(&mut app, "\x1b");
    assert_eq!(app.request(), busy(true).request());
}
