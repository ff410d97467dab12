//! Who is calling, and what they may call.

mod access;
mod authority;
mod connections;
mod gate;
mod roll;
mod users;
mod viewer;

pub use access::{Identity, User};
pub use authority::{Applicant, Authority, NodeIdentity, Role};
pub use connections::Connections;
pub use gate::Gate;
pub use roll::{Application, Entry, Holder, Joiner, Roll, Token, TokenWish, term};
pub use users::Users;
pub use viewer::Viewer;
