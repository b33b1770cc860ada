//! What the cells of one column have shown so far.

use serde::{Deserialize, Serialize};

use super::cell::{Cell, Class};
use super::marks::Marks;

/// A record of a source.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Place {
    /// The lines before it. A chunk counts from its own start until it is merged.
    pub lines_before: u64,
    pub offset: u64,
}

impl Place {
    pub fn line(self) -> u64 {
        self.lines_before + 1
    }

    pub fn after(self, lines: u64) -> Self {
        Self { lines_before: self.lines_before + lines, ..self }
    }
}

/// The first cell to leave some marks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Witness {
    pub marks: Marks,
    pub place: Place,
    /// Cut short and printable.
    pub cell: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Evidence {
    pub marks: Marks,
    /// The number of values of each [`Class`].
    pub counts: [u64; 4],
    /// The most digits before the decimal mark.
    pub whole: u8,
    /// The most digits after it, in each style.
    pub scale: [u8; 2],
    pub witnesses: Vec<Witness>,
}

impl Evidence {
    pub fn has(&self, marks: Marks) -> bool {
        self.marks & marks != 0
    }

    pub fn values(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Whether at least half of the values are of `class`.
    pub fn is_mostly(&self, class: Class) -> bool {
        let count = self.counts[class as usize];
        count > 0 && 2 * count >= self.values()
    }

    /// The first cell to leave any of `marks`.
    pub fn first(&self, marks: Marks) -> Option<&Witness> {
        self.witnesses.iter().find(|witness| witness.marks & marks != 0)
    }

    /// The cell after which all of `marks` that are there had been left.
    pub fn last(&self, marks: Marks) -> Option<&Witness> {
        self.witnesses.iter().rfind(|witness| witness.marks & marks != 0)
    }

    pub fn observe(&mut self, cell: &Cell, witness: impl FnOnce() -> (Place, String)) {
        if let Some(class) = cell.class() {
            self.counts[class as usize] += 1;
        }
        for (scale, number) in self.scale.iter_mut().zip(cell.numbers()) {
            if let Some(number) = number {
                self.whole = self.whole.max(number.whole_digits());
                *scale = (*scale).max(number.scale());
            }
        }
        let marks = cell.marks & !self.marks;
        if marks != 0 {
            let (place, cell) = witness();
            self.marks |= marks;
            self.witnesses.push(Witness { marks, place, cell });
        }
    }

    /// Adds evidence from further on, which starts after `lines` lines.
    pub fn merge(&mut self, later: &Self, lines: u64) {
        let known = self.marks;
        let news = later.witnesses.iter().filter(|witness| witness.marks & !known != 0);
        self.witnesses.extend(news.map(|witness| Witness {
            marks: witness.marks & !known,
            place: witness.place.after(lines),
            cell: witness.cell.clone(),
        }));
        self.absorb(later);
    }

    /// Adds evidence from another file, whose cells must not be quoted.
    pub fn absorb(&mut self, other: &Self) {
        self.marks |= other.marks;
        self.whole = self.whole.max(other.whole);
        self.scale = std::array::from_fn(|at| self.scale[at].max(other.scale[at]));
        self.counts = std::array::from_fn(|at| self.counts[at] + other.counts[at]);
    }
}
