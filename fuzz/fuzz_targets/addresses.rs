//! Addresses: whatever parses prints as text that parses to the same address.
#![no_main]

use std::fmt::{Debug, Display};
use std::str::FromStr;

use nigari_value::addr;

fn check<A: FromStr + Display + PartialEq + Debug>(text: &str) {
    if let Ok(address) = text.parse::<A>() {
        assert_eq!(address.to_string().parse().ok(), Some(address));
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    check::<addr::InstanceAddr>(text);
    check::<addr::AbsResource>(text);
    check::<addr::ConfigResource>(text);
    check::<addr::ModuleInstance>(text);
    check::<addr::ModulePath>(text);
    check::<addr::Target>(text);
    check::<addr::DeposedKey>(text);
    check::<addr::ProviderSource>(text);
    check::<addr::ProviderConfigAddr>(text);
    check::<addr::ProviderInstanceAddr>(text);
});
