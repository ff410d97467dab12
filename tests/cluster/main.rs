//! Whole clusters of real daemons on loopback, driven through the commands.

#![allow(clippy::unwrap_used, reason = "tests")]

mod arrays;
mod binding;
mod compatibility;
mod confinement;
mod crashes;
mod dashboard;
mod dependencies;
mod discovery;
mod examples;
mod fabric;
mod gpu_requests;
mod harness;
mod health;
mod heterogeneous;
mod hooks;
mod input;
mod joining;
mod limits;
mod listing_fields;
mod listings;
mod logins;
mod manuals;
mod mpi;
mod node_access;
#[path = "../nvml/mod.rs"]
mod nvml;
mod preemption;
mod priority;
mod resources;
mod sacct;
mod sacctmgr;
mod salloc;
mod sbatch;
mod sbcast;
mod scancel;
mod scontrol;
mod scontrol_admin;
mod scontrol_jobs;
mod service;
mod sim;
mod sreport;
mod srun;
mod srun_options;
mod step_faults;
mod step_listings;
mod step_resources;
mod submit_filter;
mod suggestions;
mod sysfs;
#[path = "../../agent/src/discovery/sysfs/tests/tree.rs"]
mod sysfs_tree;
mod task_hooks;
mod terminal;
mod tokens;
mod tools;
mod tools_watching;
mod topo;
mod unkillable;
mod up;
mod upkeep;
mod why;
mod withholding;
