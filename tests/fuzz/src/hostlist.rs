//! A hostlist, once compressed again, names the same hosts in the same order.

use skerry_model::Hostlist;

use crate::assert_printable;

/// Longer lists take the fuzzer's time and show nothing new.
const MOST_NAMES: usize = 2000;

pub fn check(input: &[u8]) -> bool {
    let parsed = String::from_utf8_lossy(input).parse::<Hostlist>();
    let Ok(hosts) = parsed.inspect_err(|error| assert_printable(error)) else { return false };
    if hosts.len() <= MOST_NAMES {
        for hosts in [hosts.clone(), hosts.sorted()] {
            assert_eq!(hosts.to_string().parse(), Ok(hosts.clone()), "{hosts}");
        }
    }
    true
}
