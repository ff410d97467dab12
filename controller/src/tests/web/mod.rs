//! The dashboard, over real connections.

mod browser;
mod pages;
mod scale;
mod sessions;
