//! The drawing as a picture: the PCIe tree from left to right, NVLinks beside it, bandwidth below.

mod canvas;
mod tree;

use self::canvas::{Canvas, Frame, width_of};
use super::scene::{Leg, Scene};

const MARGIN: f64 = 24.0;
const LINE: f64 = 22.0;
const LONGEST_BAR: f64 = 240.0;

/// One below the other.
pub fn draw(scenes: &[Scene]) -> String {
    draw_styled(scenes, "")
}

/// With more CSS, which outranks the picture's own.
pub fn draw_styled(scenes: &[Scene], style: &str) -> String {
    let (mut canvas, mut y) = (Canvas::default(), 0.0);
    for scene in scenes {
        let legs = scene.legs();
        y = heading(&mut canvas, scene, y + MARGIN);
        y = tree::draw(&mut canvas, scene, &legs, y);
        y = islands(&mut canvas, scene, y);
        y = bandwidth(&mut canvas, &legs, y);
    }
    let titles: Vec<String> = scenes.iter().map(Scene::title).collect();
    canvas.finish(&titles.join(", "), style, MARGIN, y + MARGIN)
}

/// Like the other sections, it starts at `y` and gives where it ends.
fn heading(canvas: &mut Canvas, scene: &Scene, mut y: f64) -> f64 {
    y += 18.0;
    canvas.text("title", MARGIN, y, &scene.title());
    for (class, line) in [("faint", Some(scene.summary())), ("", scene.grant())] {
        if let Some(line) = line {
            y += LINE;
            canvas.text(class, MARGIN, y, &line);
        }
    }
    y + 16.0
}

fn islands(canvas: &mut Canvas, scene: &Scene, mut y: f64) -> f64 {
    for (position, line) in scene.island_lines().iter().enumerate() {
        if position == 0 {
            y += LINE;
            canvas.text("strong", MARGIN, y, "Islands");
        }
        y += LINE;
        canvas.text("", MARGIN, y, line);
    }
    y
}

fn bandwidth(canvas: &mut Canvas, legs: &[Leg], mut y: f64) -> f64 {
    if legs.iter().all(|leg| leg.hop.rate.is_none()) {
        return y;
    }
    y += LINE * 1.5;
    canvas.text("strong", MARGIN, y, "Bandwidth, each way");
    let medium = |leg: &Leg| match leg.whose.is_empty() {
        true => leg.hop.medium.clone(),
        false => format!("{} ({})", leg.hop.medium, leg.whose),
    };
    let medium_x = MARGIN + 120.0;
    let bar_x = medium_x + legs.iter().map(|leg| width_of(&medium(leg))).fold(0.0, f64::max) + 90.0;
    for leg in legs {
        y += LINE;
        let (bar, words) =
            if leg.is_slowest { ("worst", "worst strong") } else { ("bar", "faint") };
        let width = leg.fraction(legs).map_or(0.0, |part| (part * LONGEST_BAR).max(3.0));
        canvas.text("", MARGIN, y, leg.title);
        canvas.text("faint", medium_x, y, &medium(leg));
        canvas.text("end", bar_x - 10.0, y, &leg.rate());
        if width > 0.0 {
            canvas.rectangle(bar, Frame { x: bar_x, y: y - 11.0, width, height: 13.0 });
        }
        canvas.text(words, bar_x + width + 8.0, y, leg.remark);
    }
    y
}
