//! Writing DEFLATE blocks (RFC 1951), each in the smallest of the three forms.

use super::huffman::Code;
use super::matcher::{Match, Token};

const END_OF_BLOCK: usize = 256;
const LENGTH_CODE_ORDER: [usize; 19] = [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15];

/// A symbol, and the bits that follow its code.
#[derive(Clone, Copy)]
struct Symbol {
    number: usize,
    extra: (usize, u8),
}

impl Symbol {
    fn plain(number: usize) -> Self {
        Self { number, extra: (0, 0) }
    }

    /// Lengths and distances share a scheme: the leading `bits` + 1 bits of the value choose the symbol.
    fn ranged(first: usize, value: usize, bits: u32) -> Self {
        let extra = value.max(1).ilog2().saturating_sub(bits);
        Self {
            number: first + ((extra as usize) << bits) + (value >> extra),
            extra: (value % (1 << extra), extra as u8),
        }
    }

    /// The literal or length, and the distance.
    fn of(token: Token) -> (Self, Option<Self>) {
        match token {
            Token::Literal(byte) => (Self::plain(byte.into()), None),
            Token::Match(Match { length, distance }) => (
                if length == 258 { Self::plain(285) } else { Self::ranged(257, length - 3, 2) },
                Some(Self::ranged(0, distance - 1, 1)),
            ),
        }
    }
}

/// How often each of `alphabet` symbols occurs, and how many extra bits they bring.
fn tally(alphabet: usize, symbols: impl Iterator<Item = Symbol>) -> (Vec<usize>, usize) {
    let (mut frequencies, mut extra) = (vec![0; alphabet], 0);
    for symbol in symbols {
        frequencies[symbol.number] += 1;
        extra += usize::from(symbol.extra.1);
    }
    (frequencies, extra)
}

/// Code lengths, with their runs abbreviated.
fn abbreviate(lengths: &[u8]) -> Vec<Symbol> {
    let mut symbols = Vec::new();
    for run in lengths.chunk_by(PartialEq::eq) {
        let (length, mut left) = (usize::from(run[0]), run.len());
        while left > 0 {
            let (number, least, most, bits) = match (length, left) {
                (0, 11..) => (18, 11, 138, 7),
                (0, 3..) => (17, 3, 10, 3),
                (_, 3..) if left < run.len() => (16, 3, 6, 2),
                _ => (length, 1, 1, 0),
            };
            symbols.push(Symbol { number, extra: (left.min(most) - least, bits) });
            left -= left.min(most);
        }
    }
    symbols
}

/// The bit fields that describe a block's own codes.
fn describe(literals: &Code, distances: &Code) -> Vec<(usize, u8)> {
    let symbols = abbreviate(&[literals.used(), distances.used()].concat());
    let code = Code::optimal(&tally(LENGTH_CODE_ORDER.len(), symbols.iter().copied()).0, 7);
    let reordered = Code(LENGTH_CODE_ORDER.iter().map(|symbol| code.0[*symbol]).collect());
    let listed = reordered.used().len().max(4);
    let mut fields = vec![(literals.used().len() - 257, 5), (distances.used().len() - 1, 5), (listed - 4, 4)];
    fields.extend(reordered.0[..listed].iter().map(|length| (usize::from(*length), 3)));
    let words = code.words();
    fields.extend(symbols.iter().flat_map(|symbol| [words[symbol.number], symbol.extra]));
    fields
}

fn fixed_codes() -> (Code, Code) {
    (Code([[8].repeat(144), [9].repeat(112), [7].repeat(24), [8].repeat(8)].concat()), Code(vec![5; 30]))
}

pub struct BitWriter {
    bytes: Vec<u8>,
    /// How many bits of the last byte are taken; 0 if all are.
    used: u8,
}

impl BitWriter {
    pub fn after(bytes: Vec<u8>) -> Self {
        Self { bytes, used: 0 }
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    fn put(&mut self, (value, count): (usize, u8)) {
        for bit in (0..count).map(|at| (value >> at) as u8 & 1) {
            match self.bytes.last_mut() {
                Some(last) if self.used > 0 => *last |= bit << self.used,
                _ => self.bytes.push(bit),
            }
            self.used = (self.used + 1) % 8;
        }
    }

    pub fn stored(&mut self, plain: &[u8], last: bool) {
        self.put((last.into(), 3));
        self.used = 0;
        self.put((plain.len(), 16));
        self.put((!plain.len(), 16));
        self.bytes.extend(plain);
    }

    pub fn block(&mut self, tokens: &[Token], plain: Option<&[u8]>) {
        let symbols = || tokens.iter().copied().map(Symbol::of).chain([(Symbol::plain(END_OF_BLOCK), None)]);
        let (literal_counts, length_bits) = tally(286, symbols().map(|(literal, _)| literal));
        let (mut distance_counts, distance_bits) = tally(30, symbols().filter_map(|(_, distance)| distance));
        // A header has to describe at least one distance.
        if distance_counts.iter().all(|count| *count == 0) {
            distance_counts[0] = 1;
        }
        let cost = |(literals, distances): &(Code, Code)| {
            3 + literals.cost(&literal_counts)
                + distances.cost(&distance_counts)
                + length_bits
                + distance_bits
        };
        let (fixed, own) =
            (fixed_codes(), (Code::optimal(&literal_counts, 15), Code::optimal(&distance_counts, 15)));
        let description = describe(&own.0, &own.1);
        let own_cost = cost(&own) + description.iter().map(|(_, bits)| usize::from(*bits)).sum::<usize>();
        let least = own_cost.min(cost(&fixed));
        if let Some(plain) =
            plain.filter(|plain| plain.len() <= u16::MAX.into() && (plain.len() + 5) * 8 < least)
        {
            return self.stored(plain, false);
        }
        let (kind, description, codes) =
            if own_cost < cost(&fixed) { (4, description, own) } else { (2, Vec::new(), fixed) };
        self.put((kind, 3));
        description.into_iter().for_each(|field| self.put(field));
        let (literals, distances) = (codes.0.words(), codes.1.words());
        for (literal, distance) in symbols() {
            self.put(literals[literal.number]);
            self.put(literal.extra);
            if let Some(distance) = distance {
                self.put(distances[distance.number]);
                self.put(distance.extra);
            }
        }
    }
}
