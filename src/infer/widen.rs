//! Finds the type that a column needs beside the same column of other files.
//!
//! An engine that reads a glob casts every file to the types of the first. Some casts fail, as that of a word
//! to a number does, and need no help. Others change a value in silence: they round a fraction, or drop a
//! time or a leading zero. A column that could be the target of such a cast takes a type that holds both.

use serde::{Deserialize, Serialize};

use super::cell::Class;
use super::evidence::Evidence;
use super::marks::{self, style, styled};
use super::reading::Reading;
use crate::digest::{Digest, checksum};
use crate::settings::{ColumnType, NumberStyle};

const MOST_DIGITS: u8 = 38;

/// The names of a source's columns, whatever their letter case.
#[derive(Serialize, Deserialize)]
pub(crate) struct Header {
    /// Equal for the same names in the same order.
    pub key: Digest,
    /// Their checksums, sorted. It is empty if the source has no header.
    names: Vec<u64>,
}

impl Header {
    /// A name is blank where the source gives none.
    pub fn new(names: &[String]) -> Self {
        let names: Vec<String> = names.iter().map(|name| name.to_lowercase()).collect();
        let given = names.iter().filter(|name| !name.is_empty());
        let mut checksums: Vec<u64> = given.map(|name| checksum(name.as_bytes())).collect();
        checksums.sort_unstable();
        Self { key: Digest::of(&names), names: checksums }
    }

    pub fn width(&self) -> usize {
        self.names.len()
    }

    /// Whether the two are the same, or the names of one include those of the other.
    pub fn is_related_to(&self, other: &Self) -> bool {
        let includes = |outer: &Self, inner: &Self| {
            !inner.names.is_empty() && inner.names.iter().all(|name| outer.names.binary_search(name).is_ok())
        };
        self.key == other.key || includes(self, other) || includes(other, self)
    }
}

/// What the values of a column are, as far as a cast can tell.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Domain {
    Bools,
    Numbers(Digits),
    Dates,
    Timestamps,
    Instants,
    /// Text that an engine would cast to a number, such as `02128`.
    NumberLike,
    /// Text that an engine would cast to a date, such as `01/02/24` or a time with nanoseconds.
    TimeLike,
    /// Bools and numbers, which an engine casts to each other.
    BoolsAndNumbers,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Digits {
    is_real: bool,
    /// A double would change one of the numbers.
    is_inexact: bool,
    has_special: bool,
    whole: u8,
    scale: u8,
}

impl Domain {
    /// `None` for a column that no cast changes in silence: it has words, or no values.
    pub fn of(evidence: &Evidence, reading: Reading) -> Option<Self> {
        Some(match reading.kind {
            ColumnType::Bool => Self::Bools,
            ColumnType::Int | ColumnType::Double | ColumnType::Decimal { .. } => Self::Numbers(Digits {
                is_real: reading.kind != ColumnType::Int && evidence.has(styled(style::REAL, reading.style)),
                is_inexact: evidence.has(styled(style::INEXACT, reading.style)),
                has_special: evidence.has(marks::NOT_FINITE),
                whole: evidence.whole,
                scale: evidence.scale[reading.style as usize],
            }),
            ColumnType::Date => Self::Dates,
            ColumnType::Timestamp => Self::Timestamps,
            ColumnType::Instant => Self::Instants,
            ColumnType::Text => return Self::of_text(evidence),
            ColumnType::Time => return None,
        })
    }

    fn of_text(evidence: &Evidence) -> Option<Self> {
        /// Words, and the spellings that twinfs reads and a cast refuses.
        const REFUSED: marks::Marks = marks::WORD
            | marks::CURRENCY
            | marks::SPACED
            | marks::SPACED_PROOF
            | styled(style::UNPROVEN, NumberStyle::Point)
            | styled(style::PROOF, NumberStyle::Comma)
            | marks::NEEDS_ORDER;
        let has = |class: Class| evidence.counts[class as usize] > 0;
        if evidence.values() == 0 || evidence.has(REFUSED) || has(Class::Bool) {
            None
        } else if has(Class::Temporal) || evidence.has(marks::HAS_TIME) {
            (!has(Class::Number)).then_some(Self::TimeLike)
        } else {
            Some(Self::NumberLike)
        }
    }

    /// What a column of `self` has to hold, so that no value of `other` changes when it is cast to its type.
    pub fn widened_by(self, other: Self) -> Self {
        use Domain::{Bools, BoolsAndNumbers, Dates, Instants, NumberLike, Numbers, TimeLike, Timestamps};
        match (self, other) {
            (Numbers(own), Numbers(other)) => Numbers(Digits {
                is_real: own.is_real || other.is_real,
                is_inexact: own.is_inexact || other.is_inexact,
                has_special: own.has_special || other.has_special,
                whole: own.whole.max(other.whole),
                scale: own.scale.max(other.scale),
            }),
            (Numbers(_), NumberLike) => NumberLike,
            (Numbers(_), Bools) | (Bools, Numbers(_)) | (Numbers(_) | Bools, BoolsAndNumbers) => {
                BoolsAndNumbers
            }
            (Dates, Timestamps) => Timestamps,
            // No type but text holds both, since a cast between them takes the reader's time zone.
            (Dates | Timestamps, Instants) | (Instants, Dates | Timestamps) => TimeLike,
            (Dates | Timestamps | Instants, TimeLike) => TimeLike,
            _ => self,
        }
    }

    /// The narrowest type that holds every value.
    pub fn kind(self) -> ColumnType {
        match self {
            Self::Bools => ColumnType::Bool,
            Self::Numbers(Digits { is_real: false, .. }) => ColumnType::Int,
            Self::Numbers(Digits { is_inexact: false, .. }) => ColumnType::Double,
            Self::Numbers(Digits { has_special: false, whole, scale, .. })
                if whole.saturating_add(scale) <= MOST_DIGITS =>
            {
                ColumnType::Decimal { precision: MOST_DIGITS, scale }
            }
            Self::Dates => ColumnType::Date,
            Self::Timestamps => ColumnType::Timestamp,
            Self::Instants => ColumnType::Instant,
            Self::Numbers(_) | Self::NumberLike | Self::TimeLike | Self::BoolsAndNumbers => ColumnType::Text,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::cell::Classifier;
    use super::super::{Place, Proofs, decide};
    use super::*;
    use crate::settings::Settings;

    /// The domain of a column with these cells, which `|` divides.
    fn column(cells: &str) -> Option<Domain> {
        let mut evidence = Evidence::default();
        for cell in cells.split('|') {
            let cell = Classifier::default().classify(cell.as_bytes(), None);
            evidence.observe(&cell, || (Place::default(), String::new()));
        }
        let proofs = Proofs::of(std::slice::from_ref(&evidence), Some(b','));
        Domain::of(&evidence, decide(&evidence, proofs, None, &Settings::default()).reading)
    }

    fn beside(own: &str, other: &str) -> String {
        let widened = |own: Domain| column(other).map_or(own, |other| own.widened_by(other));
        column(own).map_or(ColumnType::Text, |own| widened(own).kind()).to_string()
    }

    #[test]
    fn columns_between_which_a_cast_changes_a_value_come_to_one_type() {
        for (one, other, both) in [
            ("10", "0.4", "double"),
            ("10", "NaN", "double"),
            ("9007199254740993", "0.25", "decimal(38,2)"),
            ("0.125", "90071992547409.93", "decimal(38,3)"),
            ("90071992547409.93", "9007199254740.9931", "decimal(38,4)"),
            ("9007199254740993", "inf", "text"),
            ("9007199254740993", "1e-30", "text"),
            ("94127", "02128", "text"),
            ("94127", "94128|94129|02128|NA", "text"),
            ("1.5", "007.5", "text"),
            ("1", "+4412345678", "text"),
            ("1", "31E4", "text"),
            ("1", "0x1F", "text"),
            ("1", "2024_01", "text"),
            ("1.5", "99999999999999999999999", "text"),
            ("true", "7", "text"),
            ("2024-01-01", "2024-01-02 18:45:00", "timestamp"),
            ("2024-01-01", "2024-01-02 18:45:00Z", "text"),
            ("2024-01-01 09:00", "2024-01-02 18:45:00+02:00", "text"),
            ("2024-01-01 09:00", "2024-01-02 18:45:00.123456789", "text"),
            ("2024-01-01", "2024-01-02 18:45:00 CET", "text"),
            ("2024-01-01", "01/02/24", "text"),
        ] {
            assert_eq!([beside(one, other), beside(other, one)], [both, both], "{one} and {other}");
        }
    }

    #[test]
    fn a_column_keeps_its_type_beside_one_whose_cast_is_loud_or_harmless() {
        for (own, other, kind) in [
            ("10", "ten", "int"),
            ("10", "1|2|ten", "int"),
            ("94127", "02128|K1A 0B1", "int"),
            ("10", "$5", "int"),
            ("10", "1,234", "int"),
            ("10", "2024-01-01", "int"),
            ("10", "NA", "int"),
            ("10", "9007199254740993", "int"),
            ("0.5", "10", "double"),
            ("true", "02128", "bool"),
            ("2024-01-01", "02128", "date"),
            ("2024-01-01", "01/02/2024", "date"),
            ("2024-01-01 09:00", "2024-01-01", "timestamp"),
        ] {
            assert_eq!(beside(own, other), kind, "{own} beside {other}");
        }
    }

    #[test]
    fn headers_are_related_if_one_includes_the_other() {
        let header = |names: &str| Header::new(&names.split(',').map(String::from).collect::<Vec<_>>());
        let are_related = |one, other| header(one).is_related_to(&header(other));
        assert!(are_related("a,b", "B,A"));
        assert!(are_related("a,c", "a,b,c"));
        assert!(are_related("a,b,c", "b"));
        assert!(!are_related("a,b", "a,c"));
        assert!(are_related(",,", ",,"));
        assert!(!are_related(",", ",,"));
        assert!(!are_related(",", "a,b"));
    }
}
