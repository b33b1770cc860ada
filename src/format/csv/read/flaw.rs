//! What can be wrong with a record.

use serde::{Deserialize, Serialize};

use crate::infer::Place;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Flaw {
    Short {
        fields: usize,
    },
    Long {
        fields: usize,
    },
    BareRow,
    /// It is the header, or a row right under it, again.
    Repeat {
        is_skipped: bool,
    },
    /// A `#` line in a file whose header is one.
    Directive,
    OtherFields,
    SwallowedRows,
    StrayQuote,
    OpenQuote,
    Encoding,
    TooLong {
        is_quoted: bool,
    },
    TooWide,
    TooMuchPadding,
}

/// Flaws that were put up with: the first of each kind, and how many there were.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Tally(pub Vec<(Flaw, Place, u64)>);

impl Tally {
    pub fn short_rows(&self) -> u64 {
        self.0.iter().find(|(flaw, ..)| matches!(flaw, Flaw::Short { .. })).map_or(0, |&(.., count)| count)
    }

    pub fn add(&mut self, flaw: Flaw, count: u64, place: impl FnOnce() -> Place) {
        let kind = std::mem::discriminant(&flaw);
        match self.0.iter_mut().find(|(known, ..)| std::mem::discriminant(known) == kind) {
            Some((.., total)) => *total += count,
            None => self.0.push((flaw, place(), count)),
        }
    }
}
