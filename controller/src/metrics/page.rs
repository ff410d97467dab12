//! The answer to one scrape, with each metric's series in order.

use std::collections::BTreeMap;
use std::fmt::{self, Debug, Display};

use prometheus_client::encoding::{EncodeMetric, MetricEncoder, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

/// Sums, by the values of `N` labels.
#[derive(Clone, Debug, Default)]
pub struct Tally<'a, const N: usize>(BTreeMap<[&'a str; N], u64>);

impl<'a, const N: usize> Tally<'a, N> {
    /// Adding nothing makes the series appear, so that a rule sees it rise from zero.
    pub fn add(&mut self, labels: [&'a str; N], amount: impl Into<u64>) {
        let sum = self.0.entry(labels).or_default();
        *sum = sum.saturating_add(amount.into());
    }

    pub fn zeros(labels: impl IntoIterator<Item = [&'a str; N]>) -> Self {
        Self(labels.into_iter().map(|labels| (labels, 0)).collect())
    }

    pub fn rows(&self) -> impl Iterator<Item = ([&'a str; N], f64)> {
        self.0.iter().map(|(labels, sum)| (*labels, *sum as f64))
    }
}

pub struct Page(Registry);

impl Default for Page {
    fn default() -> Self {
        Self(Registry::with_prefix("skerry"))
    }
}

/// The registry adds the prefix to every name, `_total` to a counter's, and a full stop to the help.
impl Page {
    pub fn gauge(&mut self, name: &str, help: &str, value: f64) {
        self.0.register(name, help, ConstGauge::new(value));
    }

    pub fn counter(&mut self, name: &str, help: &str, value: u64) {
        self.0.register(name, help, ConstCounter::new(value));
    }

    pub fn histogram(&mut self, name: &str, help: &str, histogram: &Histogram) {
        self.0.register(name, help, histogram.clone());
    }

    pub fn gauges<const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        labels: [&'static str; N],
        rows: impl IntoIterator<Item = ([impl Display; N], f64)>,
    ) {
        let rows = rows.into_iter().map(|(values, value)| (values, ConstGauge::new(value)));
        self.0.register(name, help, Family::new(MetricType::Gauge, labels, rows));
    }

    pub fn counters<const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        labels: [&'static str; N],
        rows: impl IntoIterator<Item = ([impl Display; N], f64)>,
    ) {
        let rows = rows.into_iter().map(|(values, value)| (values, ConstCounter::new(value)));
        self.0.register(name, help, Family::new(MetricType::Counter, labels, rows));
    }

    pub fn histograms<const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        labels: [&'static str; N],
        rows: impl IntoIterator<Item = ([impl Display; N], Histogram)>,
    ) {
        self.0.register(name, help, Family::new(MetricType::Histogram, labels, rows));
    }

    pub fn into_text(self) -> String {
        let mut text = String::new();
        if prometheus_text::encode(&mut text, &self.0).is_err() {
            tracing::error!("the metrics cannot be encoded");
        }
        text
    }
}

/// Unlike the crate's own, it keeps its order, and is described even when it has no series.
#[derive(Debug)]
struct Family<M> {
    kind: MetricType,
    series: Vec<(Vec<(&'static str, String)>, M)>,
}

impl<M> Family<M> {
    fn new<const N: usize>(
        kind: MetricType,
        labels: [&'static str; N],
        rows: impl IntoIterator<Item = ([impl Display; N], M)>,
    ) -> Self {
        let series = rows.into_iter().map(|(values, metric)| {
            (labels.into_iter().zip(values.map(|it| it.to_string())).collect(), metric)
        });
        Self { kind, series: series.collect() }
    }
}

impl<M: Metric> EncodeMetric for Family<M> {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        let mut series = self.series.iter();
        series.try_for_each(|(labels, metric)| metric.encode(encoder.encode_family(labels)?))
    }

    fn metric_type(&self) -> MetricType {
        self.kind
    }
}
