//! A chart of stacked areas. Its shapes stretch with the window, and its labels do not.

use std::fmt::Write;

use maud::{Markup, html};

use crate::web::reading::Figure;
use crate::web::samples::{Series, Slot};
use crate::web::words;

/// Steps on the axis of amounts, and on that of time.
const ROWS: u64 = 4;
const COLUMNS: usize = 6;

pub struct Layer {
    pub figure: Figure,
    pub class: &'static str,
    pub label: &'static str,
}

pub struct Chart {
    pub title: &'static str,
    /// From the bottom up.
    pub layers: [Layer; 2],
    /// How much there is in all, where that has a limit.
    pub ceiling: Option<Figure>,
}

impl Chart {
    /// Nothing for what the cluster has never had, such as GPUs.
    pub fn draw(&self, series: &Series) -> Markup {
        let [lower, upper] = &self.layers;
        let stacked = |slot: &Slot| slot.mean(lower.figure) + slot.mean(upper.figure);
        let tallest = |slot: &Slot| self.ceiling.map_or(stacked(slot), |all| slot.mean(all));
        let peak = series.slots.iter().flatten().map(tallest).fold(0.0, f64::max);
        let step = match self.ceiling {
            Some(_) if peak == 0.0 => return html! {},
            Some(_) => (peak / ROWS as f64).ceil() as u64,
            None => round_above(peak / ROWS as f64),
        };
        let width = series.slots.len();
        let top = (step * ROWS) as f64;
        let area = |height: &dyn Fn(&Slot) -> f64| outline(series, |slot| height(slot) / top);
        let pattern = match series.span.slot_length().as_secs() {
            ..600 => "%H:%M",
            600..3600 => "%a %H:%M",
            _ => "%b %-d",
        };
        html! {
            section.card {
                div.toolbar {
                    h2 { (self.title) }
                    span.faint { (self.summary(series)) }
                    p.key {
                        @for layer in &self.layers { span { i class={ "gpu " (layer.class) } {} (layer.label) } }
                        @if self.ceiling.is_some() { span { i.gpu.free {} "free" } }
                    }
                }
                div.chart { svg role="img" aria-label=(self.title) {
                    @for row in 0..=ROWS {
                        @let y = format!("{}%", 100 - row * 100 / ROWS);
                        line x2="100%" y1=(y) y2=(y) {}
                        text.amount x="-8" y=(y) { (words::number(row * step)) }
                    }
                    @for place in (0..=width).step_by(width / COLUMNS) {
                        text x={ (place * 100 / width) "%" } y="100%" dy="18" { (words::clock(series.time_of(place), pattern)) }
                    }
                    svg viewBox={ "0 0 " (width) " 1000" } preserveAspectRatio="none" {
                        @if let Some(all) = self.ceiling { path.free d=(area(&|slot| slot.mean(all))) {} }
                        path class=(upper.class) d=(area(&stacked)) {}
                        path class=(lower.class) d=(area(&|slot| slot.mean(lower.figure))) {}
                        @for (place, slot) in series.slots.iter().enumerate() {
                            @if let Some(slot) = slot {
                                rect x=(place) width="1" height="1000" { title {
                                    (words::time(series.time_of(place)))
                                    @for layer in &self.layers { "\n" (amount(slot.mean(layer.figure))) " " (layer.label) }
                                } }
                            }
                        }
                    }
                } }
            }
        }
    }

    fn summary(&self, series: &Series) -> String {
        let slots = || series.slots.iter().flatten();
        let mean =
            |it| slots().map(|slot| slot.mean(it)).sum::<f64>() / slots().count().max(1) as f64;
        let [lower, upper] = self.layers.each_ref().map(|layer| {
            let mean_of_layer = mean(layer.figure);
            let said = self.ceiling.map(|all| words::percent(mean_of_layer, mean(all)));
            format!("{} {}", said.unwrap_or_else(|| amount(mean_of_layer)), layer.label)
        });
        format!("{lower} and {upper}, on average")
    }
}

fn amount(mean: f64) -> String {
    words::number(mean.round() as u64)
}

/// The least of 1, 2, 5, 10, 20 and so on that is no smaller.
fn round_above(least: f64) -> u64 {
    let mut round = (0..18).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_u64.pow(power)));
    round.find(|&it| it as f64 >= least).unwrap_or(u64::MAX / ROWS)
}

/// A step for each slot, down to the floor where there are no readings. `height` is from 0 to 1.
fn outline(series: &Series, height: impl Fn(&Slot) -> f64) -> String {
    let (mut path, mut level) = (String::from("M0 1000"), 1000);
    for (place, slot) in series.slots.iter().chain([&None]).enumerate() {
        let next = (1000.0 * (1.0 - slot.as_ref().map_or(0.0, &height))).round() as u32;
        if std::mem::replace(&mut level, next) != next {
            write!(path, "H{place}V{next}").ok();
        }
    }
    path + "Z"
}

#[cfg(test)]
mod tests {
    use skerry_model::Timestamp;

    use super::*;
    use crate::web::reading::Reading;
    use crate::web::samples::{SPANS, Samples};

    #[test]
    fn a_chart_shows_the_readings_to_scale_and_leaves_gaps_empty() {
        let (mut samples, at) =
            (Samples::in_memory(), |it: i64| Timestamp::from_seconds(7200 + it));
        for (seconds, held) in [(0, 2), (10, 2), (30, 8)] {
            let mut reading = Reading::default();
            (reading[Figure::Gpus], reading[Figure::GpusAllocated]) = (8, held);
            samples.add(at(seconds), &reading);
        }
        let series = samples.series(SPANS[0], at(30));
        let [gpus, cpus, _] = super::super::CHARTS.map(|chart| chart.draw(&series).into_string());
        assert!(gpus.contains(r#""used" d="M0 1000H356V750H358V1000H359V0H360V1000Z""#), "{gpus}");
        assert!(gpus.contains("50% allocated and 0% out of service"), "{gpus}");
        assert_eq!(cpus, "");
    }
}
