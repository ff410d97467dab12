//! Slurm's spelling of values, shared by the commands that show them. Most come as an
//! `impl Display`, so that a listing of many rows allocates nothing for them.

#[cfg(test)]
pub mod fixtures;
pub mod job;
pub mod node;
pub mod reservation;
pub mod step;
pub mod task_list;
pub mod time;
pub mod tres;

use std::fmt::{self, Display};

use nix::unistd::User;
use skerry_model::{Text, Uid};

/// The value, or Slurm's word for its absence: `(null)`, `N/A` or the like.
pub fn or(value: Option<impl Display>, absent: &'static str) -> impl Display {
    fmt::from_fn(move |f| match &value {
        Some(value) => value.fmt(f),
        None => f.write_str(absent),
    })
}

/// A name that came from outside, made as safe to print as a [`Text`].
pub fn escaped(name: &str) -> impl Display {
    fmt::from_fn(move |f| match name.contains(Text::is_unsafe) {
        true => Text::from(name).fmt(f),
        false => f.write_str(name),
    })
}

/// Users' text, or `(null)` if there is none.
pub fn or_null(text: &Text) -> impl Display {
    or(Some(text).filter(|text| !text.is_empty()), "(null)")
}

/// The items with commas between them, or None if there are none.
pub fn list<T: Display>(items: impl IntoIterator<Item = T> + Clone) -> Option<impl Display> {
    items.clone().into_iter().next()?;
    Some(fmt::from_fn(move |f| {
        let mut numbered = items.clone().into_iter().enumerate();
        numbered.try_for_each(|(at, item)| write!(f, "{}{item}", if at == 0 { "" } else { "," }))
    }))
}

/// Asks NSS, so keep it off common paths. A user without a name is shown by number.
pub fn user_name(uid: Uid) -> String {
    let user = User::from_uid(uid.0.into()).ok().flatten();
    user.map_or_else(|| uid.to_string(), |user| Text::from(user.name).to_string())
}
