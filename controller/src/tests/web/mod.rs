//! The dashboard, over real connections.

mod browser;
mod metrics;
mod pages;
mod scale;
mod sessions;
