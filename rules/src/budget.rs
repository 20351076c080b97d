//! What the patterns of one file may cost to compile, all together.
//!
//! A short pattern can stand for a great deal, so the file's size bounds none of this. Nothing here
//! is a time, so whether a file is taken does not depend on the host or its load.

use strum::EnumCount;

#[derive(Debug, Clone, Copy, EnumCount)]
pub enum Cost {
    /// A glob's text, once for each choice in its braces.
    GlobBytes,
    Regexes,
    RegexBytes,
    /// Those whose other cases have to be looked up.
    FoldedCharacters,
    CompiledBytes,
}

#[derive(Debug, Default)]
pub struct Budget {
    spent: [usize; Cost::COUNT],
    is_waived: bool,
}

impl Budget {
    pub fn waived() -> Self {
        Self { is_waived: true, ..Self::default() }
    }

    /// The error is to follow the pattern's text in a message.
    pub fn spend(&mut self, cost: Cost, amount: usize) -> Result<(), String> {
        let (limit, of_what) = cost.limit();
        let spent = &mut self.spent[cost as usize];
        *spent = spent.saturating_add(amount);
        if *spent > limit && !self.is_waived {
            return Err(format!("takes the file past its limit of {limit} {of_what}"));
        }
        Ok(())
    }
}

impl Cost {
    /// With what it counts, and the remedy.
    fn limit(self) -> (usize, &'static str) {
        match self {
            Self::GlobBytes => {
                (4 << 20, "bytes of globs, counted for each choice in braces; use wildcards")
            }
            Self::Regexes => (5000, "regexes; join some with |"),
            Self::RegexBytes => (256 << 10, "bytes of regexes; shorten or drop some"),
            Self::FoldedCharacters => (
                250_000_000,
                r"characters in classes that ignore case; write (?s:.) for [\s\S], or narrow (?i)",
            ),
            // A secret scanner's take megabytes each. One is kept only once a call has needed it.
            Self::CompiledBytes => (
                1 << 30,
                r"bytes of compiled regexes; lower their counts, or write [[:word:]] for \w",
            ),
        }
    }
}
