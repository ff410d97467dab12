//! The keys of lines of which nothing is honoured yet.

use super::{Key, restricts, unsupported};

#[rustfmt::skip]
pub const FRONTEND_KEYS: &[Key<()>] = &[
    unsupported("FrontendName FrontendAddr Port Reason State", "each node runs its own agent"),
    restricts("AllowGroups AllowUsers DenyGroups DenyUsers", "anyone could run jobs"),
];
