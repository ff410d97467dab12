//! The dashboard, over real connections.

mod browser;
mod sessions;
