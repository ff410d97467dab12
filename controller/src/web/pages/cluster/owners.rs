//! Who holds the GPUs, and in which colour.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use maud::{Markup, html};
use skerry_model::NodeView;

use crate::web::Visit;
use crate::web::address::Address;
use crate::web::census::Census;
use crate::web::parts::{bar, choice};
use crate::web::words::{self, number};

/// More than these cannot be told apart.
const COLOURS: [&str; 8] = ["c0", "c1", "c2", "c3", "c4", "c5", "c6", "c7"];
pub const OTHERS: &str = "others";

pub struct Owners<'a> {
    /// Those with a colour, most GPUs first.
    named: Vec<Named<'a>>,
    /// Of all the rest, and of those whom the guest may not see.
    other_gpus: u64,
    /// The only one to be coloured.
    singled_out: Option<&'a str>,
}

struct Named<'a> {
    user: &'a str,
    gpus: u64,
    colour: &'static str,
}

impl<'a> Owners<'a> {
    pub fn of(visit: &'a Visit, census: &'a Census, nodes: &[&NodeView]) -> Self {
        let (mut counts, mut all) = (BTreeMap::<&str, u64>::new(), 0);
        for job in nodes.iter().flat_map(|node| census.holders(node)).flatten() {
            all += 1;
            if visit.guest.viewer.sees_job(job) {
                *counts.entry(&job.owner.user).or_default() += 1;
            }
        }
        let singled_out = visit.address.get("user");
        let own = visit.guest.user.as_ref().map(|(_, name)| name.as_str());
        let mut ranked = Vec::from_iter(counts);
        ranked
            .sort_by_key(|&(user, gpus)| Reverse(([singled_out, own].contains(&Some(user)), gpus)));
        ranked.truncate(COLOURS.len());
        // Dealt by name, so that nobody changes colour by overtaking another.
        ranked.sort_unstable();
        let dealt = ranked.into_iter().zip(COLOURS);
        let mut named =
            Vec::from_iter(dealt.map(|((user, gpus), colour)| Named { user, gpus, colour }));
        named.sort_by_key(|it| Reverse(it.gpus));
        Self { other_gpus: all - named.iter().map(|it| it.gpus).sum::<u64>(), named, singled_out }
    }

    pub fn colour_of(&self, user: &str) -> &'static str {
        let named = self.named.iter().find(|it| it.user == user);
        named
            .filter(|_| self.singled_out.is_none_or(|it| it == user))
            .map_or(OTHERS, |it| it.colour)
    }

    /// None if no GPU is held.
    pub fn list(&self, address: &Address, is_plain: bool) -> Option<Markup> {
        let most = self.named.first().map_or(0, |it| it.gpus).max(self.other_gpus);
        let line = |name: &str, gpus: u64, colour: &'static str| {
            let colour = if is_plain { "used" } else { colour };
            html! { span { (words::name(name)) } b { (number(gpus)) } (bar(&[(colour, gpus)], most)) }
        };
        (most > 0).then(|| {
            html! {
                nav.ranking {
                    @for Named { user, gpus, .. } in &self.named {
                        @let to = address.toggle("user", user).set("colour", None);
                        (choice(&to, self.singled_out == Some(user), line(user, *gpus, self.colour_of(user))))
                    }
                    @if self.other_gpus > 0 { a { (line("others", self.other_gpus, OTHERS)) } }
                }
            }
        })
    }
}
