//! sprio's columns. A capital letter is a factor times its weight, and a small one the factor.

use skerry_model::{PriorityParts, PriorityView};

use crate::client::Priorities;
use crate::slurm::display::{escaped, or_null};
use crate::slurm::table::{Column, columns};

pub enum Row {
    Job {
        view: PriorityView,
        weighted: Option<PriorityParts>,
    },
    /// The one row of `--weights`, with those of resources as they were written.
    Weights(PriorityParts, String),
}

type Part = fn(&PriorityParts) -> f64;

impl Row {
    pub fn of(view: PriorityView, weights: &PriorityParts) -> Self {
        Self::Job { weighted: view.factors.as_ref().map(|it| it.times(weights)), view }
    }

    fn view(&self) -> Option<&PriorityView> {
        if let Self::Job { view, .. } = self { Some(view) } else { None }
    }

    fn text(&self, of: impl Fn(&PriorityView) -> String) -> String {
        self.view().map(of).unwrap_or_default()
    }

    fn weighted(&self, part: Part) -> String {
        match self {
            Self::Job { weighted, .. } => format!("{:.0}", weighted.as_ref().map_or(0.0, part)),
            Self::Weights(weights, _) => part(weights).to_string(),
        }
    }

    fn factor(&self, part: Part) -> String {
        match self.view().and_then(|view| view.factors.as_ref()) {
            Some(factors) => format!("{:.7}", part(factors)),
            None => self.weighted(part),
        }
    }

    /// A float's bits sort as it does, unless it is negative, which no factor is.
    fn key(&self, part: Part) -> Option<u64> {
        self.view()?.factors.as_ref().map(|factors| part(factors).abs().to_bits())
    }

    fn resources(&self, are_weighted: bool) -> String {
        let (parts, decimals) = match self {
            Self::Job { weighted, .. } if are_weighted => (weighted.as_ref(), 0),
            Self::Job { view, .. } => (view.factors.as_ref(), 2),
            Self::Weights(_, text) if are_weighted => return text.clone(),
            Self::Weights(..) => (None, 0),
        };
        let figures = parts.iter().flat_map(|it| &it.resources).filter(|it| it.value != 0.0);
        let pairs = figures.map(|it| format!("{}={:.decimals$}", it.resource, it.value));
        Vec::from_iter(pairs).join(",")
    }
}

/// A fixed priority is shown as it is.
fn normal_priority(view: &PriorityView) -> String {
    let most = if view.factors.is_some() { u32::MAX } else { 1 };
    format!("{:.14}", f64::from(view.priority) / f64::from(most))
}

#[rustfmt::skip]
pub const COLUMNS: &[Column<Row>] = columns! { row: Row;
    'a' "" "AGE" => row.factor(|it| it.age), by row.key(|it| it.age);
    'A' "" "AGE" => row.weighted(|it| it.age), by row.key(|it| it.age);
    'b' "" "ASSOC" => row.factor(|it| it.association), by row.key(|it| it.association);
    'B' "" "ASSOC" => row.weighted(|it| it.association), by row.key(|it| it.association);
    'c' "" "CLUSTER" => row.text(|_| "(null)".into());
    'f' "" "FAIRSHARE" => row.factor(|it| it.fair_share), by row.key(|it| it.fair_share);
    'F' "" "FAIRSHARE" => row.weighted(|it| it.fair_share), by row.key(|it| it.fair_share);
    'i' "" "JOBID" => row.view().map_or("Weights".into(), |view| view.job.to_string()),
        by row.view().map(|view| view.job);
    'j' "" "JOBSIZE" => row.factor(|it| it.size), by row.key(|it| it.size);
    'J' "" "JOBSIZE" => row.weighted(|it| it.size), by row.key(|it| it.size);
    'n' "" "QOSNAME" => row.text(|view| or_null(&view.qos).to_string());
    'N' "" "NICE" => row.text(|view| view.nice.to_string()), by row.view().map(|view| view.nice);
    'o' "" "ACCOUNT" => row.text(|view| or_null(&view.account).to_string());
    'p' "" "PARTITION" => row.factor(|it| it.partition), by row.key(|it| it.partition);
    'P' "" "PARTITION" => row.weighted(|it| it.partition), by row.key(|it| it.partition);
    'q' "" "QOS" => row.factor(|it| it.qos), by row.key(|it| it.qos);
    'Q' "" "QOS" => row.weighted(|it| it.qos), by row.key(|it| it.qos);
    'r' "" "PARTITION" => row.text(|view| view.partition.clone());
    'S' "" "SITE" => row.view().map_or(1, |view| view.site_factor);
    't' "" "TRES" => row.resources(false);
    'T' "" "TRES" => row.resources(true);
    'u' "" "USER" => row.text(|view| escaped(&view.owner.user).to_string());
    'y' "" "PRIORITY" => row.text(normal_priority), by row.view().map(|view| view.priority);
    'Y' "" "PRIORITY" => row.text(|view| view.priority.to_string()),
        by row.view().map(|view| view.priority);
};

#[derive(Clone, Copy)]
pub struct Defaults {
    pub is_long: bool,
    pub is_normalized: bool,
    pub names_users: bool,
}

impl Defaults {
    /// Unless it is long, it leaves out the factors that have no weight.
    pub fn format(self, Priorities { weights, .. }: &Priorities) -> String {
        let weighs = |weight: f64| self.is_long || weight != 0.0;
        // Whether it is shown, and how: weighted, and normalized.
        let fields = [
            (true, "%.15i %9r", "%.15i %9r"),
            (self.is_long || self.names_users, "%.8u", "%.8u"),
            (self.is_long, "%.8o", "%.8o"),
            (true, "%.10Y %.10S", "%10y"),
            (weighs(weights.age), "%.10A", "%10a"),
            (weighs(weights.association), "%.10B", "%10b"),
            (weighs(weights.fair_share), "%.10F", "%10f"),
            (weighs(weights.size), "%.10J", "%10j"),
            (weighs(weights.partition), "%.10P", "%10p"),
            (self.is_long, "%.10n", "%10n"),
            (weighs(weights.qos), "%.10Q", "%10q"),
            (self.is_long && !self.is_normalized, "%.11N", ""),
            (self.is_long || !weights.resources.is_empty(), "%.20T", "%20t"),
        ];
        let shown = fields.iter().filter(|field| field.0);
        Vec::from_iter(shown.map(|it| if self.is_normalized { it.2 } else { it.1 })).join(" ")
    }
}
