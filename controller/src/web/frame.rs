//! What surrounds every page.

use std::sync::LazyLock;

use axum::response::{Html, IntoResponse, Response};
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use maud::{DOCTYPE, Markup, html};
use skerry_config::Private;

use super::address::Address;
use super::parts::choice;
use super::{Visit, words};

const STYLE: &str = concat!(include_str!("style/base.css"), include_str!("style/figures.css"));
const ICON: &str = include_str!("style/icon.svg");
/// In their addresses, so that a browser keeps them until they change.
static EDITION: LazyLock<u32> =
    LazyLock::new(|| crc32fast::hash([STYLE, ICON].concat().as_bytes()));
const FOR_A_YEAR: &str = "max-age=31536000";
const REFRESH_SECONDS: u32 = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Section {
    Cluster,
    Queue,
    Utilisation,
}

pub struct Page {
    pub title: String,
    pub section: Option<Section>,
    pub body: Markup,
}

pub async fn style() -> Response {
    ([(CONTENT_TYPE, "text/css; charset=utf-8"), (CACHE_CONTROL, FOR_A_YEAR)], STYLE)
        .into_response()
}

pub async fn icon() -> Response {
    ([(CONTENT_TYPE, "image/svg+xml"), (CACHE_CONTROL, FOR_A_YEAR)], ICON).into_response()
}

fn document(title: &str, is_live: bool, body: &Markup) -> Html<String> {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                @if is_live { meta http-equiv="refresh" content=(REFRESH_SECONDS); }
                title { (title) " · Skerry" }
                link rel="stylesheet" href={ "/style.css?" (*EDITION) };
                link rel="icon" href={ "/icon.svg?" (*EDITION) };
            }
            body { (body) }
        }
    };
    Html(page.into_string())
}

fn brand() -> Markup {
    html! { a.brand href="/" { img src={ "/icon.svg?" (*EDITION) } alt=""; "Skerry" } }
}

/// A page with nothing of the cluster around it.
pub fn alone(title: &str, body: &Markup) -> Html<String> {
    document(title, false, &html! { main.alone.card { (brand()) h1 { (title) } (body) } })
}

pub fn around(page: &Page, visit: &Visit) -> Html<String> {
    let (view, sees) = (visit.services().view(), |kind| visit.guest.viewer.sees(kind));
    let (cluster, live) = (&view.site.settings.cluster_name, visit.address.get("live"));
    let sections = [
        (Section::Cluster, "/", "Cluster", sees(Private::Nodes)),
        (Section::Queue, "/queue", "Queue", true),
        (
            Section::Utilisation,
            "/utilisation",
            "Utilisation",
            sees(Private::Nodes) && sees(Private::Usage),
        ),
    ];
    let body = html! {
        header.top {
            (brand())
            span.cluster { (cluster) }
            nav { @for (section, path, label, _) in sections.into_iter().filter(|it| it.3) {
                (choice(&Address::new(path).set("live", live), page.section == Some(section), label))
            } }
            form.find action="/find" role="search" {
                input type="search" name="q" placeholder="Job id, name or node" aria-label="Find";
            }
            a.live.on[live.is_some()] title={ "Reload every " (REFRESH_SECONDS) " seconds" }
                href=(visit.address.clone().set("live", live.xor(Some("on")))) { "Live" }
            form method="post" action="/logout" {
                @if let Some((_, name)) = &visit.guest.user { span.faint { (words::name(name)) } " " }
                button.quiet { "Log out" }
            }
        }
        main { (page.body) }
        footer { "Skerry " (env!("CARGO_PKG_VERSION")) " · " (words::clock(visit.now, "%Y-%m-%d %H:%M:%S %Z")) }
    };
    document(&format!("{} · {cluster}", page.title), live.is_some(), &body)
}
