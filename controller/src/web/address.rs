//! A page's address: what it asks for, and the links that differ from it a little.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use axum::extract::Query;
use http::Uri;
use maud::{Markup, Render, html};
use skerry_model::JobId;

/// Links repeat the query, so it is kept to what the pages read, and short.
const KEYS: [&str; 11] = [
    "before",
    "colour",
    "live",
    "node",
    "page",
    "partition",
    "q",
    "reason",
    "span",
    "state",
    "user",
];
const LONGEST_VALUE: usize = 256;

#[derive(Clone)]
pub struct Address {
    /// Encoded.
    path: String,
    query: BTreeMap<&'static str, String>,
}

impl Address {
    pub fn new(path: &str) -> Self {
        Self { path: path.into(), query: BTreeMap::new() }
    }

    pub fn of_job(id: JobId) -> Self {
        Self::new(&format!("/jobs/{id}"))
    }

    pub fn of_node(name: &str) -> Self {
        Self::new(&format!("/nodes/{}", encoded(name)))
    }

    pub fn of_request(uri: &Uri) -> Self {
        let given: BTreeMap<String, String> =
            Query::try_from_uri(uri).map(|Query(all)| all).unwrap_or_default();
        let known = KEYS.into_iter().filter_map(|key| {
            let value = given.get(key).map(|value| value.trim()).filter(|it| !it.is_empty())?;
            Some((key, value.chars().take(LONGEST_VALUE).collect()))
        });
        Self { path: uri.path().into(), query: known.collect() }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.query.get(key).map(String::as_str)
    }

    /// Changes nothing else. None takes the key out.
    pub fn set(mut self, key: &'static str, value: Option<&str>) -> Self {
        match value {
            Some(value) => self.query.insert(key, value.into()),
            None => self.query.remove(key),
        };
        self
    }

    /// Another choice of what to list, which therefore starts at the top.
    pub fn choose(&self, key: &'static str, value: Option<&str>) -> Self {
        self.clone().set("page", None).set("before", None).set(key, value)
    }

    /// Makes the choice, or undoes it if it has been made.
    pub fn toggle(&self, key: &'static str, value: &str) -> Self {
        self.choose(key, Some(value).filter(|_| self.get(key) != Some(value)))
    }

    pub fn below(&self, name: &str) -> Self {
        Self::new(&format!("{}/{name}", self.path))
    }

    /// For a form to keep the choices that it has no field for.
    pub fn hidden_fields(&self, keys: &[&str]) -> Markup {
        html! {
            @for key in keys {
                @if let Some(value) = self.get(key) { input type="hidden" name=(key) value=(value); }
            }
        }
    }
}

fn encoded(text: &str) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        text.bytes().try_for_each(|byte| match byte {
            b'-' | b'.' | b'_' => f.write_char(byte.into()),
            _ if byte.is_ascii_alphanumeric() => f.write_char(byte.into()),
            _ => write!(f, "%{byte:02X}"),
        })
    })
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.path)?;
        self.query.iter().enumerate().try_for_each(|(place, (key, value))| {
            write!(f, "{}{key}={}", if place == 0 { '?' } else { '&' }, encoded(value))
        })
    }
}

impl Render for Address {
    fn render_to(&self, page: &mut String) {
        self.to_string().render_to(page);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_value_survives_a_link_and_unknown_keys_do_not() {
        let value = "a&b=c \"<é>\" 100%+#";
        let link = format!("{}&page=3&other=1", Address::new("/queue").choose("q", Some(value)));
        let read = Address::of_request(&link.parse().unwrap());
        assert_eq!((read.get("q"), read.get("other")), (Some(value), None));
        assert_eq!(read.toggle("q", value).to_string(), "/queue");
    }
}
