//! `--sort`: a list of codes or names, each with `-` before it for descending order.

use std::cmp::Ordering;

use skerry_model::natural_order;

use super::{Column, comma_list};

type Compare<R> = fn(&R, &R) -> Ordering;

/// Sorts host names in their natural order, with none last.
#[derive(PartialEq, Eq)]
pub struct Host<'a>(pub Option<&'a str>);

impl Ord for Host<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self.0, other.0) {
            (Some(a), Some(b)) => natural_order(a, b),
            (a, b) => a.is_none().cmp(&b.is_none()),
        }
    }
}

impl PartialOrd for Host<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

enum By<R: 'static> {
    Value(Compare<R>),
    Text(&'static Column<R>),
}

pub struct Sort<R: 'static> {
    /// True is descending.
    keys: Vec<(By<R>, bool)>,
    columns: Vec<&'static Column<R>>,
}

impl<R> Sort<R> {
    /// Also gives the codes that are unknown. `configured` is the order that `#P` stands for.
    pub fn parse(
        text: &str,
        table: &'static [Column<R>],
        configured: Option<Compare<R>>,
    ) -> (Self, Vec<char>) {
        let (mut keys, mut unknown, mut columns) = (Vec::new(), Vec::new(), Vec::new());
        let mut by = |column: &'static Column<R>| {
            columns.push(column);
            column.order.map_or(By::Text(column), By::Value)
        };
        for piece in comma_list(text) {
            // Read as a run of codes, `jobid` would sort by five columns and none of them the id.
            let name = piece.trim_start_matches(['-', '+']);
            if let Some(column) = table.iter().find(|column| column.is_named(name)) {
                keys.push((by(column), piece.starts_with('-')));
                continue;
            }
            let (mut descending, mut hashed) = (false, None);
            for code in piece.chars() {
                match code {
                    '+' => {}
                    '-' => descending = true,
                    '#' if configured.is_some() => hashed = configured,
                    _ => {
                        let own =
                            table.iter().find(|column| column.code == Some(code)).map(&mut by);
                        match hashed.filter(|_| code == 'P').map(By::Value).or(own) {
                            Some(by) => keys.push((by, descending)),
                            None => unknown.push(code),
                        }
                        (descending, hashed) = (false, None);
                    }
                }
            }
        }
        (Self { keys, columns }, unknown)
    }

    pub fn uses(&self, name: &str) -> bool {
        self.columns.iter().any(|column| column.is_named(name))
    }

    /// The rows in order. `tie` settles what the keys do not, and after that the order is kept.
    pub fn apply(&self, rows: Vec<R>, tie: Compare<R>) -> Vec<R> {
        let texts = Vec::from_iter(self.keys.iter().map(|(by, _)| match by {
            By::Value(_) => Vec::new(),
            By::Text(column) => rows.iter().map(|row| column.text(row)).collect(),
        }));
        let mut positions = Vec::from_iter(0..rows.len());
        positions.sort_by(|&a, &b| {
            let mut orders = self.keys.iter().zip(&texts).map(|((by, descending), texts)| {
                let order = match by {
                    By::Value(compare) => compare(&rows[a], &rows[b]),
                    By::Text(_) => texts[a].cmp(&texts[b]),
                };
                if *descending { order.reverse() } else { order }
            });
            orders.find(|order| order.is_ne()).unwrap_or_else(|| tie(&rows[a], &rows[b]))
        });
        let mut rows = Vec::from_iter(rows.into_iter().map(Some));
        positions.into_iter().filter_map(|position| rows[position].take()).collect()
    }
}
