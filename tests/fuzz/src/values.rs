//! The small languages inside options and keys. A value reads back as it prints.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use skerry_model::{ArrayRequest, Constraint, CpuBind, Dependencies, GpuBind, GresRequest};
use skerry_model::{IndexSet, JobRef, Link, Megabytes, Part, PciAddress, StepRef, TimeLimit};
use skerry_model::{Tres, TresWeights};

const READERS: &[fn(&str) -> bool] = &[
    reads::<ArrayRequest>,
    reads::<CpuBind>,
    reads::<GpuBind>,
    reads::<StepRef>,
    reads::<TresWeights>,
    reads_back::<Constraint>,
    reads_back::<Dependencies>,
    reads_back::<GresRequest>,
    reads_back::<IndexSet>,
    reads_back::<JobRef>,
    reads_back::<Link>,
    reads::<Megabytes>,
    reads_back::<Part>,
    reads_back::<PciAddress>,
    reads_back::<TimeLimit>,
    reads_back::<Tres>,
];

pub fn check(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    READERS.iter().filter(|read| read(&text)).count() > 0
}

fn reads<T: FromStr>(text: &str) -> bool {
    text.parse::<T>().is_ok()
}

/// Printing may drop what means nothing, so it is the printed form that must be stable.
fn reads_back<T: FromStr<Err: Debug> + Display>(text: &str) -> bool {
    let Ok(printed) = text.parse::<T>().map(|value| value.to_string()) else { return false };
    if !printed.is_empty() {
        let again = printed.parse::<T>().map(|value| value.to_string());
        assert_eq!(
            again.as_ref().ok(),
            Some(&printed),
            "{}: {again:?}",
            std::any::type_name::<T>()
        );
    }
    true
}
