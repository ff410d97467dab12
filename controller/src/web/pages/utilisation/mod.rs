//! Utilisation over time.

mod chart;

use maud::html;
use skerry_config::Private;
use skerry_model::prose;

use self::chart::{Chart, Layer};
use super::Outcome;
use crate::lock;
use crate::web::frame::{Page, Section};
use crate::web::parts::choice;
use crate::web::reading::Figure;
use crate::web::samples::{PERIOD, SPANS};
use crate::web::{Visit, words};

const fn pool(title: &'static str, [all, held, out]: [Figure; 3]) -> Chart {
    let layers = [
        Layer { figure: held, class: "used", label: "allocated" },
        Layer { figure: out, class: "bad", label: "out of service" },
    ];
    Chart { title, layers, ceiling: Some(all) }
}

const CHARTS: [Chart; 3] = [
    pool("GPUs", [Figure::Gpus, Figure::GpusAllocated, Figure::GpusOut]),
    pool("CPUs", [Figure::Cpus, Figure::CpusAllocated, Figure::CpusOut]),
    Chart {
        title: "Jobs",
        layers: [
            Layer { figure: Figure::Running, class: "used", label: "running" },
            Layer { figure: Figure::Pending, class: "waiting", label: "waiting" },
        ],
        ceiling: None,
    },
];

pub fn page(visit: &Visit) -> Outcome {
    visit.require(Private::Nodes)?;
    visit.require(Private::Usage)?;
    let wanted = SPANS.into_iter().find(|span| visit.address.get("span") == Some(span.name));
    let series = lock(&visit.dashboard.samples).series(wanted.unwrap_or(SPANS[0]), visit.now);
    let series = series.trimmed();
    let first = series.slots.iter().position(Option::is_some);
    let body = html! {
        div.heading {
            h1 { "Utilisation" }
            nav.switch aria-label="Span" { @for span in SPANS {
                (choice(&visit.address.choose("span", Some(span.name)), span.name == series.span.name, span.name))
            } }
        }
        @if let Some(first) = first {
            @for chart in &CHARTS { (chart.draw(&series)) }
            p.faint {
                "Each point is the mean over " (prose::duration(series.span.slot_length()))
                ". The first here is from " (words::time(series.time_of(first)))
                ". There are no readings from times when the controller or its dashboard was off."
            }
        } @else {
            p.card.empty { "No readings yet. One is taken every " (prose::duration(PERIOD)) "." }
        }
    };
    Ok(Page { title: "Utilisation".into(), section: Some(Section::Utilisation), body })
}
