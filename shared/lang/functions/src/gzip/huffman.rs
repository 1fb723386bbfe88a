//! Canonical Huffman codes of limited length.

/// The length of each symbol's code; 0 for a symbol that has none.
pub struct Code(pub Vec<u8>);

impl Code {
    /// The shortest code for these frequencies, by package-merge. A package goes before a symbol of equal weight.
    pub fn optimal(frequencies: &[usize], longest: usize) -> Self {
        let mut symbols: Vec<usize> =
            (0..frequencies.len()).filter(|symbol| frequencies[*symbol] > 0).collect();
        symbols.sort_by_key(|symbol| frequencies[*symbol]);
        // Each level lists weights, and whether each is a symbol's.
        let mut levels: Vec<Vec<(usize, bool)>> = Vec::new();
        for _ in 0..longest.min(symbols.len().max(2) - 1) {
            let pairs = levels.last().into_iter().flat_map(|below| below.chunks_exact(2));
            let packages = pairs.map(|pair| (pair[0].0 + pair[1].0, false));
            let mut level: Vec<_> =
                packages.chain(symbols.iter().map(|symbol| (frequencies[*symbol], true))).collect();
            level.sort_unstable();
            levels.push(level);
        }
        let mut lengths = vec![0; frequencies.len()];
        let mut taken = 2 * symbols.len().max(2) - 2;
        for level in levels.iter().rev() {
            let leaves = level.iter().take(taken).filter(|(_, is_symbol)| *is_symbol).count();
            symbols[..leaves].iter().for_each(|symbol| lengths[*symbol] += 1);
            taken = 2 * (taken - leaves);
        }
        Self(lengths)
    }

    /// The bits that symbols of these frequencies take.
    pub fn cost(&self, frequencies: &[usize]) -> usize {
        self.0.iter().zip(frequencies).map(|(length, frequency)| usize::from(*length) * frequency).sum()
    }

    /// The lengths without the unused symbols at the end.
    pub fn used(&self) -> &[u8] {
        &self.0[..self.0.iter().rposition(|length| *length > 0).map_or(0, |last| last + 1)]
    }

    /// Each symbol's bits, in the order in which they are written, and their number.
    pub fn words(&self) -> Vec<(usize, u8)> {
        let (mut words, mut next) = (vec![(0, 0); self.0.len()], 0u32);
        for length in 1..=15 {
            for (word, _) in words.iter_mut().zip(&self.0).filter(|(_, own)| **own == length) {
                *word = ((next.reverse_bits() >> (32 - length)) as usize, length);
                next += 1;
            }
            next <<= 1;
        }
        words
    }
}
