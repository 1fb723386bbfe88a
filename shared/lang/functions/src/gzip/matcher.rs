//! Finding repeats, with hash chains and one step of lazy matching.

const WINDOW: usize = 1 << 15;
const MIN_MATCH: usize = 4;
const MAX_MATCH: usize = 258;
const HASH_BITS: u32 = 17;
const BLOCK_TOKENS: usize = 1 << 14;
/// How many earlier positions are tried.
const CHAIN: usize = 128;
/// A match this long is taken without looking one byte further.
const LAZY_LIMIT: usize = 16;
/// A match this long ends the search.
const NICE_LENGTH: usize = 128;
/// The farthest that the shortest match is worth referring to.
const SHORT_MATCH_REACH: usize = 4096;

#[derive(Clone, Copy)]
pub enum Token {
    Literal(u8),
    Match(Match),
}

#[derive(Clone, Copy)]
pub struct Match {
    pub length: usize,
    pub distance: usize,
}

/// For each position, the previous one whose next four bytes have the same hash.
struct Chains<'a> {
    data: &'a [u8],
    latest: Vec<Option<u32>>,
    previous: Vec<Option<u32>>,
}

impl Chains<'_> {
    fn insert(&mut self, position: usize) {
        self.previous[position % WINDOW] = self.data[position..].first_chunk().and_then(|bytes| {
            let hash = u32::from_be_bytes(*bytes).wrapping_mul(0x1e35_a7bd) >> (32 - HASH_BITS);
            self.latest[hash as usize].replace(position as u32)
        });
    }

    fn longest(&self, position: usize, earliest: usize) -> Option<Match> {
        let wanted = &self.data[position..self.data.len().min(position + MAX_MATCH)];
        let before = |later: usize| {
            self.previous[later % WINDOW].map(|at| at as usize).filter(|at| (earliest..later).contains(at))
        };
        let mut best: Option<Match> = None;
        for start in std::iter::successors(before(position), |later| before(*later)).take(CHAIN) {
            let length = wanted.iter().zip(&self.data[start..]).take_while(|(a, b)| a == b).count();
            let distance = position - start;
            let worthwhile = length > MIN_MATCH || length == MIN_MATCH && distance <= SHORT_MATCH_REACH;
            if worthwhile && best.is_none_or(|best| length > best.length) {
                best = Some(Match { length, distance });
                if length >= NICE_LENGTH {
                    break;
                }
            }
        }
        best
    }
}

/// Calls `emit` with each block's tokens, and with its bytes if Go's buffer would still hold them.
pub fn tokenize(data: &[u8], mut emit: impl FnMut(&[Token], Option<&[u8]>)) {
    let mut chains = Chains { data, latest: vec![None; 1 << HASH_BITS], previous: vec![None; WINDOW] };
    let (mut tokens, mut block_start, mut covered) = (Vec::new(), 0, 0);
    // The buffer holds two windows, and drops the older when it runs short.
    let mut buffer_start = 0;
    let (mut position, mut pending) = (0, None::<Match>);
    while covered < data.len() {
        let buffer_end = buffer_start + 2 * WINDOW;
        if buffer_end < data.len() && buffer_end < position + MIN_MATCH + MAX_MATCH {
            buffer_start += WINDOW;
        }
        chains.insert(position);
        let found = Some(position.saturating_sub(WINDOW).max(buffer_start))
            .filter(|_| pending.is_none_or(|pending| pending.length < LAZY_LIMIT))
            .and_then(|earliest| chains.longest(position, earliest));
        match pending.filter(|pending| found.is_none_or(|found| found.length <= pending.length)) {
            Some(taken) => {
                tokens.push(Token::Match(taken));
                covered += taken.length;
                (position + 1..covered).for_each(|skipped| chains.insert(skipped));
                (position, pending) = (covered, None);
            }
            None => {
                tokens.extend(data[covered..position].iter().copied().map(Token::Literal));
                (covered, position, pending) = (position, position + 1, found);
            }
        }
        if tokens.len() == BLOCK_TOKENS || covered == data.len() {
            emit(&tokens, (block_start >= buffer_start).then(|| &data[block_start..covered]));
            tokens.clear();
            block_start = covered;
        }
    }
}
