//! Tests of a whole controller: its real store, writer and sockets, with scripted agents.

mod accounts;
mod agent;
mod damage;
mod defaults;
mod faults;
mod flood;
mod guards;
pub mod harness;
mod history;
mod jobs;
mod joining;
mod members;
mod privacy;
mod sessions;
mod steps;
mod walk;
mod watch;
mod watchdog;
mod web;
