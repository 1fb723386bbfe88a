//! Values as providers send them.
#![no_main]

use nigari_fuzz::codec::{check_round_trip, type_for};
use nigari_value::msgpack;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [selector, bytes @ ..] = input else { return };
    let ty = type_for(*selector);
    if let Ok(value) = msgpack::decode(bytes, &ty) {
        check_round_trip(&value, &ty, msgpack::encode, |bytes, ty| msgpack::decode(bytes, ty));
    }
});
