//! Numbers, text, and the containers around them.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use skerry_model::*;
use skerry_topology::Rate;

use super::{Malformed, Wire};
use crate::v1;

/// For a type with one expression in each direction.
macro_rules! scalars {
    ($($model:ty as $wire:ty: |$this:ident| $to:expr, |$that:ident| $from:expr;)+) => {$(
        impl Wire<$wire> for $model {
            fn to_wire(&self) -> $wire {
                let $this = self;
                $to
            }

            fn from_wire($that: $wire) -> Result<Self, Malformed> {
                $from
            }
        }
    )+};
}

macro_rules! unchanged {
    ($($type:ty),+) => { scalars! { $($type as $type: |this| this.clone(), |wire| Ok(wire);)+ } };
}

macro_rules! newtypes {
    ($($model:ident($wire:ty)),+) => { scalars! { $($model as $wire: |this| this.0, |wire| Ok($model(wire));)+ } };
}

/// For a type that travels in Slurm's notation.
macro_rules! spelled {
    ($($model:ty),+) => {
        scalars! { $($model as String: |this| this.to_string(), |wire| wire.parse().map_err(Malformed::new);)+ }
    };
}

unchanged!(bool, u32, u64, i32, String);
newtypes!(StepNumber(u32), Rate(u64));
newtypes!(Billing(u64));
spelled!(TresWeights);
newtypes!(JobId(u32), Uid(u32), Gid(u32), Megabytes(u64), Timestamp(i64), GpuSet(u64));
spelled!(Constraint, Count, GresRequest, Hostlist, JobRef, Link, Reason, RefusalCode);
spelled!(PciAddress, Resource);
spelled!(Check, Happening, Part, Until);
spelled!(ReservationFlag);
spelled!(PreemptMode, QosFlag, Shares);
newtypes!(AssociationId(u32), QosId(u32), Factor(u64));

scalars! {
    u8 as u32: |this| (*this).into(), |wire| wire.try_into().map_err(Malformed::new);
    u16 as u32: |this| (*this).into(), |wire| wire.try_into().map_err(Malformed::new);
    NonZeroU32 as u32: |this| this.get(), |wire| wire.try_into().map_err(Malformed::new);
    Text as Vec<u8>: |this| this.as_bytes().to_vec(), |wire| Ok(wire.into());
    ContentHash as Vec<u8>: |this| this.0.to_vec(),
        |wire| wire.try_into().map(Self).map_err(|_| Malformed::new("not a SHA-256"));
    Duration as u64: |this| this.as_millis().try_into().unwrap_or(u64::MAX),
        |wire| Ok(Self::from_millis(wire));
    Signal as u32: |this| this.0.into(), |wire| match u8::try_from(wire) {
        Ok(number @ 0..=64) => Ok(Self(number)),
        _ => Err(Malformed::new(format!("{wire} is no signal"))),
    };
    TimeLimit as u32: |this| if let Self::Minutes(minutes) = this { *minutes } else { 0 },
        |wire| Ok(if wire == 0 { Self::Unlimited } else { Self::Minutes(wire) });
    Tres as String: |this| this.plain(), |wire| wire.parse().map_err(Malformed::new);
    IndexSet as String: |this| this.to_string(), |wire| Self::from_printed(&wire).map_err(Malformed::new);
    // For a umask, which only a submission leaves unset. Older records leave out a zero.
    u32 as Option<u32>: |this| Some(*this), |wire| Ok(wire.unwrap_or(0));

    // In updates, where an empty value clears the field.
    Option<u32> as u32: |this| this.unwrap_or(0), |wire| Ok(Some(wire).filter(|&count| count > 0));
    Option<Constraint> as String: |this| this.as_ref().map(ToString::to_string).unwrap_or_default(),
        |wire| (!wire.is_empty()).then(|| Wire::from_wire(wire)).transpose();
    Option<MemoryRequest> as v1::Memory: |this| this.as_ref().map(Wire::to_wire).unwrap_or_default(),
        |wire| wire.amount.is_some().then(|| Wire::from_wire(wire)).transpose();
    Vec<MailEvent> as v1::MailEvents: |this| v1::MailEvents { events: this.to_wire() },
        |wire| Wire::from_wire(wire.events);
}

impl<T: Wire<String>> Wire<v1::Names> for Vec<T> {
    fn to_wire(&self) -> v1::Names {
        v1::Names { names: self.to_wire() }
    }

    fn from_wire(wire: v1::Names) -> Result<Self, Malformed> {
        Wire::from_wire(wire.names)
    }
}

impl<W, T: Wire<W>> Wire<Option<W>> for Option<T> {
    fn to_wire(&self) -> Option<W> {
        self.as_ref().map(T::to_wire)
    }

    fn from_wire(wire: Option<W>) -> Result<Self, Malformed> {
        wire.map(T::from_wire).transpose()
    }
}

impl<W, T: Wire<W>> Wire<Vec<W>> for Vec<T> {
    fn to_wire(&self) -> Vec<W> {
        self.iter().map(T::to_wire).collect()
    }

    fn from_wire(wire: Vec<W>) -> Result<Self, Malformed> {
        wire.into_iter().map(T::from_wire).collect()
    }
}

macro_rules! pointers {
    ($($pointer:ident),+) => {$(
        impl<W, T: Wire<W>> Wire<W> for $pointer<T> {
            fn to_wire(&self) -> W {
                T::to_wire(self)
            }

            fn from_wire(wire: W) -> Result<Self, Malformed> {
                T::from_wire(wire).map($pointer::new)
            }
        }
    )+};
}

pointers!(Arc, Box);
