//! slurm.conf and its companions, read into typed settings.

mod enforcement;
mod fabric;
mod files;
mod gpus;
mod health;
mod history;
mod hooks;
mod keys;
mod listing;
mod load;
mod nodes;
mod partitions;
mod paths;
mod planning;
mod preemption;
mod priority;
mod report;
mod settings;
mod sizes;
mod syntax;
mod values;

pub use enforcement::Enforcement;
pub use fabric::{Block, Fabric, FabricAddress, Switch};
pub use health::{FreeSpace, HealthProgram, HealthSettings, Occupancy};
pub use history::HistorySettings;
pub use hooks::{Hooks, NodeHooks, Private, PrologFlags, SubmitFilter};
pub use load::{Loaded, inspect, inspect_amended, load};
pub use paths::{HardwareSources, expand_path, locate, named};
pub use planning::Planning;
pub use preemption::{PreemptBy, PreemptionSettings};
pub use priority::{PriorityFlag, PrioritySettings, PriorityWeights, ResetPeriod};
pub use report::{ConfigError, Notice, NoticeKind, Origin};
pub use settings::{AgentSettings, ControllerHost, ControllerSettings, DaemonFiles, LogLevel};
pub use settings::{Detection, NodeConfig, PartitionLimitCheck, Policy, ReturnToService, Settings};
