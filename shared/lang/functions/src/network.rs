//! Arithmetic on IP addresses and prefixes.

use std::fmt;
use std::net::{Ipv4Addr, Ipv6Addr};

use nigari_value::{Type, Value};

use crate::call::{Call, Outcome, bad_argument, failed};
use crate::function::{Function, NUMBER, STRING};

pub fn functions() -> Vec<Function> {
    vec![
        Function::new("cidrcontains", [STRING, STRING], Type::Bool, cidrcontains).nullable(),
        Function::new("cidrhost", [STRING, NUMBER], Type::String, cidrhost),
        Function::new("cidrnetmask", [STRING], Type::String, cidrnetmask),
        Function::new("cidrsubnet", [STRING, NUMBER, NUMBER], Type::String, cidrsubnet),
        Function::new("cidrsubnets", [STRING], Type::list(Type::String), cidrsubnets).variadic(NUMBER),
    ]
}

/// A prefix of either family. A single address is a prefix of full length.
#[derive(Clone, Copy)]
struct Network {
    first: u128,
    length: u32,
    /// 32 or 128.
    width: u32,
}

fn ones(bits: u32) -> u128 {
    u128::MAX.checked_shr(128 - bits).unwrap_or(0)
}

/// Leading zeros are allowed, and do not mean octal.
fn decimal<T: std::str::FromStr>(text: &str) -> Option<T> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

impl Network {
    fn address(text: &str) -> Option<Self> {
        if text.contains(':') {
            return Some(Self { first: text.parse::<Ipv6Addr>().ok()?.to_bits(), length: 128, width: 128 });
        }
        let octets: [u8; 4] = text.split('.').map(decimal).collect::<Option<Vec<_>>>()?.try_into().ok()?;
        Some(Self { first: u32::from_be_bytes(octets).into(), length: 32, width: 32 })
    }

    fn prefix(text: &str) -> Option<Self> {
        let (address, length) = text.split_once('/')?;
        let Self { first, width, .. } = Self::address(address)?;
        let length = decimal(length).filter(|length| *length <= width)?;
        Some(Self { first: first & !ones(width - length), length, width })
    }

    /// An IPv4-mapped IPv6 prefix counts as the IPv4 one.
    fn unmapped(self) -> Self {
        match Ipv6Addr::from_bits(self.first).to_ipv4_mapped() {
            Some(address) if self.length >= 96 => {
                Self { first: address.to_bits().into(), length: self.length - 96, width: 32 }
            }
            _ => self,
        }
    }

    fn host_mask(self) -> u128 {
        ones(self.width - self.length)
    }

    fn last(self) -> u128 {
        self.first | self.host_mask()
    }

    /// The first subnet whose prefix is longer by the argument's number of bits.
    fn narrowed(self, call: &Call, index: usize) -> Outcome<Self> {
        let bits = u32::try_from(call.count(index)?).ok().filter(|bits| *bits <= self.width - self.length);
        let too_long = || bad_argument(index, format!("the prefix would be longer than {} bits", self.width));
        Ok(Self { length: self.length + bits.ok_or_else(too_long)?, ..self })
    }

    fn address_text(self) -> String {
        match self.unmapped() {
            Self { first, width: 32, .. } => Ipv4Addr::from_bits(first as u32).to_string(),
            Self { first, .. } => Ipv6Addr::from_bits(first).to_string(),
        }
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.address_text(), self.unmapped().length)
    }
}

fn network(call: &Call) -> Outcome<Network> {
    Network::prefix(call.text(0)?).ok_or_else(|| {
        bad_argument(0, format!("{} is not a prefix in CIDR notation, such as 10.0.0.0/16", call.shown(0)))
    })
}

fn cidrcontains(call: &Call) -> Outcome {
    let (outer, text) = (network(call)?.unmapped(), call.text(1)?);
    let inner = Network::address(text).or_else(|| Network::prefix(text)).map(Network::unmapped);
    let inner = inner
        .ok_or_else(|| bad_argument(1, format!("{} is neither an IP address nor a prefix", call.shown(1))))?;
    if inner.width != outer.width {
        return Err(failed("one argument is IPv4 and the other IPv6"));
    }
    Ok((outer.first <= inner.first && inner.last() <= outer.last()).into())
}

/// A negative number counts from the end.
fn cidrhost(call: &Call) -> Outcome {
    let (network, number) = (network(call)?, call.number(1)?);
    if network.unmapped().width != network.width {
        return Err(bad_argument(0, "write an IPv4-mapped prefix as plain IPv4"));
    }
    let integer = number.to_integer().ok_or_else(|| bad_argument(1, "it must be a whole number"))?;
    let offset = u128::try_from(if number.is_negative() { !integer } else { integer }).ok();
    let offset = offset.filter(|offset| *offset <= network.host_mask());
    let offset =
        offset.ok_or_else(|| bad_argument(1, format!("a /{} has no host of this number", network.length)))?;
    let first = if number.is_negative() { network.last() - offset } else { network.first + offset };
    Ok(Network { first, length: network.width, ..network }.address_text().into())
}

fn cidrnetmask(call: &Call) -> Outcome {
    match network(call)? {
        network @ Network { width: 32, .. } => {
            Ok(Ipv4Addr::from_bits(!network.host_mask() as u32).to_string().into())
        }
        _ => Err(bad_argument(0, "only an IPv4 prefix has a netmask")),
    }
}

fn cidrsubnet(call: &Call) -> Outcome {
    let network = network(call)?;
    let subnet = network.narrowed(call, 1)?;
    let bits = subnet.length - network.length;
    let number = call.number(2)?.to_integer().and_then(|number| u128::try_from(number).ok());
    let number = number.filter(|number| *number <= ones(bits));
    let number = number
        .ok_or_else(|| bad_argument(2, format!("it must be a whole number from 0 to {}", ones(bits))))?;
    let first = subnet.first | number.checked_shl(subnet.width - subnet.length).unwrap_or(0);
    Ok(Network { first, ..subnet }.to_string().into())
}

fn cidrsubnets(call: &Call) -> Outcome {
    let network = network(call)?;
    let mut free = Some(network.first);
    let subnets = (1..call.args.len()).map(|index| {
        if !(1..=32).contains(&call.integer(index)?) {
            return Err(bad_argument(index, "it must add between 1 and 32 bits"));
        }
        let shape = network.narrowed(call, index)?;
        let first = free.and_then(|free| free.checked_next_multiple_of(shape.host_mask() + 1));
        let first = first.filter(|first| *first <= network.last());
        let subnet = Network {
            first: first.ok_or_else(|| bad_argument(index, "no room is left for this subnet"))?,
            ..shape
        };
        free = subnet.last().checked_add(1);
        Ok(subnet.to_string().into())
    });
    Ok(Value::list(Type::String, subnets.collect::<Outcome<Vec<_>>>()?))
}
