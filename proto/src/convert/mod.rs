//! Between the model's types and the generated ones. The macros name every field and variant, so
//! one that is added on either side without the other does not compile.

mod accounts;
mod agent;
mod cluster;
mod control;
mod health;
mod job;
mod priority;
mod reservation;
mod scalar;
mod step;

/// A message that does not hold what its type promises.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(String);

impl Malformed {
    pub fn new(problem: impl std::fmt::Display) -> Self {
        Self(problem.to_string())
    }

    fn in_field(self, field: &str) -> Self {
        Self(format!("{field}: {}", self.0))
    }
}

/// A type that travels, or is stored, as `W`.
pub trait Wire<W>: Sized {
    fn to_wire(&self) -> W;
    fn from_wire(wire: W) -> Result<Self, Malformed>;
}

/// Protobuf makes every message field optional. As in protobuf, an absent one reads as an empty one.
macro_rules! as_field {
    ($model:ty, $wire:ty) => {
        impl Wire<Option<$wire>> for $model {
            fn to_wire(&self) -> Option<$wire> {
                Some(<Self as Wire<$wire>>::to_wire(self))
            }

            fn from_wire(wire: Option<$wire>) -> Result<Self, Malformed> {
                <Self as Wire<$wire>>::from_wire(wire.unwrap_or_default())
            }
        }
    };
}

/// For messages that the generated ones hold in a box.
macro_rules! boxed {
    ($($name:ident),+) => {$(
        impl Wire<Box<v1::$name>> for $name {
            fn to_wire(&self) -> Box<v1::$name> {
                Box::new(self.to_wire())
            }

            fn from_wire(wire: Box<v1::$name>) -> Result<Self, Malformed> {
                Self::from_wire(*wire)
            }
        }
    )+};
}

/// For structs whose fields have the same names on both sides.
macro_rules! structs {
    ($($name:ident { $($field:ident),+ $(,)? })+) => {$(
        impl Wire<v1::$name> for $name {
            fn to_wire(&self) -> v1::$name {
                v1::$name { $($field: self.$field.to_wire()),+ }
            }

            fn from_wire(wire: v1::$name) -> Result<Self, Malformed> {
                Ok(Self {$(
                    $field: Wire::from_wire(wire.$field).map_err(|e| e.in_field(stringify!($field)))?
                ),+})
            }
        }

        super::as_field!($name, v1::$name);
    )+};
}

/// For plain enums whose variants have the same names on both sides.
macro_rules! enums {
    ($($name:ident { $($variant:ident),+ $(,)? })+) => {$(
        impl Wire<i32> for $name {
            fn to_wire(&self) -> i32 {
                match self {
                    $(Self::$variant => v1::$name::$variant as i32,)+
                }
            }

            fn from_wire(wire: i32) -> Result<Self, Malformed> {
                match v1::$name::try_from(wire) {
                    $(Ok(v1::$name::$variant) => Ok(Self::$variant),)+
                    _ => Err(Malformed::new(format!("{wire} is no {}", stringify!($name)))),
                }
            }
        }
    )+};
}

/// For an enum of single values that travels as a message holding one `oneof`.
macro_rules! one_of {
    ($model:ident as $message:ident . $field:ident : $choice:ty { $($variant:ident),+ }) => {
        impl Wire<v1::$message> for $model {
            fn to_wire(&self) -> v1::$message {
                type Choice = $choice;
                let choice = match self {
                    $(Self::$variant(value) => Choice::$variant(value.to_wire()),)+
                };
                v1::$message { $field: Some(choice) }
            }

            fn from_wire(wire: v1::$message) -> Result<Self, Malformed> {
                type Choice = $choice;
                match wire.$field {
                    $(Some(Choice::$variant(value)) => Wire::from_wire(value).map(Self::$variant),)+
                    None => Err(Malformed::new(concat!(stringify!($field), " is missing"))),
                }
            }
        }

        super::as_field!($model, v1::$message);
    };
}

use {as_field, boxed, enums, one_of, structs};
