//! A machine with its jobs and faults, made ready for a terminal or drawn as SVG.

pub mod rows;
pub mod scene;
pub mod svg;
