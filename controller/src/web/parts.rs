//! The pieces that pages are made of.

use maud::{Markup, Render, html};

use super::address::Address;
use super::words::number;

/// A bar with a stretch of each class. It is SVG, since the policy forbids inline styles.
pub fn bar(stretches: &[(&str, u64)], whole: u64) -> Markup {
    let mut reached = 0.0;
    html! {
        svg.bar aria-hidden="true" {
            @for (class, amount) in stretches.iter().filter(|(_, amount)| *amount > 0) {
                @let width = (100.0 * *amount as f64 / whole.max(1) as f64).min(100.0);
                @let x = { reached += width; reached - width };
                rect class=(class) x=(format!("{x:.1}%")) width=(format!("{width:.1}%")) height="100%" {}
            }
        }
    }
}

/// A headline figure.
#[derive(Default)]
pub struct Tile {
    pub label: &'static str,
    pub value: String,
    /// In small letters after the value.
    pub unit: String,
    pub bar: Option<Markup>,
    pub note: String,
}

impl Render for Tile {
    fn render(&self) -> Markup {
        html! {
            div.tile {
                h2 { (self.label) }
                p.figure { b { (self.value) } " " (self.unit) }
                @if let Some(bar) = &self.bar { (bar) }
                p.faint { (self.note) }
            }
        }
    }
}

pub fn card(title: &str, body: Markup) -> Markup {
    html! { section.card { h2 { (title) } (body) } }
}

pub fn pill(word: &str) -> Markup {
    let word = word.to_ascii_lowercase();
    html! { span class={ "pill " (word) } { (word.replace('_', " ")) } }
}

/// Leaves out those that are empty.
pub fn facts(rows: &[(&str, String)]) -> Markup {
    html! {
        dl.facts {
            @for (label, value) in rows.iter().filter(|(_, value)| !value.is_empty()) {
                dt { (label) } dd { (value) }
            }
        }
    }
}

/// A heading that begins with `#` is that of a column of numbers.
pub fn table(headings: &[&str], rows: Markup) -> Markup {
    html! {
        div.scroll { table {
            thead { tr { @for heading in headings {
                th.number[heading.starts_with('#')] { (heading.trim_start_matches('#')) }
            } } }
            tbody { (rows) }
        } }
    }
}

/// One of several links, of which one is in force.
pub fn choice(to: &Address, is_chosen: bool, label: impl Render) -> Markup {
    html! { a href=(to) aria-current=[is_chosen.then_some("true")] { (label) } }
}

/// The part of a list that the address asks for, and the links to the others.
pub fn paged<'a, T>(all: &'a [T], size: usize, address: &Address) -> (&'a [T], Markup) {
    let pages = all.len().div_ceil(size).max(1);
    let page =
        address.get("page").and_then(|it| it.parse().ok()).unwrap_or(1_usize).clamp(1, pages);
    let (start, end) = ((page - 1) * size, all.len().min(page * size));
    let links = [("First", 1), ("Previous", page - 1), ("Next", page + 1), ("Last", pages)];
    let pager = html! {
        @if pages > 1 {
            nav.pager {
                span { (number(start as u64 + 1)) "–" (number(end as u64)) " of " (number(all.len() as u64)) }
                @for (label, other) in links {
                    @if other != page && (1..=pages).contains(&other) {
                        a href=(address.clone().set("page", Some(&other.to_string()))) { (label) }
                    } @else {
                        a { (label) }
                    }
                }
            }
        }
    };
    (&all[start..end], pager)
}
