//! What surrounds every page.

use axum::response::Html;
use maud::{DOCTYPE, Markup, html};

/// A page with nothing of the cluster around it.
pub fn alone(title: &str, body: &Markup) -> Html<String> {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head { meta charset="utf-8"; title { (title) " · Skerry" } }
            body { main.alone { h1 { (title) } (body) } }
        }
    };
    Html(page.into_string())
}
