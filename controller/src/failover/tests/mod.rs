//! Each of these starts a real etcd, and passes over its checks where there is none.

mod log;
pub mod rig;
mod turns;
