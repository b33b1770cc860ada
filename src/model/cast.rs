//! Gives values another type, without loss.

use super::schema::{LeafType, Logical, Physical, Unit};
use super::values::{Values, int96_nanos};

/// Why values cannot have another type.
#[derive(Debug, PartialEq)]
pub(crate) enum CastError {
    /// A timestamp has digits below the unit that it was to have. Nanoseconds may yet do.
    FinerThanUnit,
    /// It completes "column X ...".
    Unfit(&'static str),
}

/// Changes `values` from the type `from` to the type `to`.
pub(crate) fn cast(values: &mut Values, from: LeafType, to: LeafType) -> Result<(), CastError> {
    if let (Some(stored), Some(wanted)) = (TimestampForm::of(from), TimestampForm::of(to)) {
        return if stored == wanted { Ok(()) } else { cast_timestamps(values, stored, wanted) };
    }
    match (from.physical, from.logical, to) {
        (Physical::Bytes, Logical::Interval | Logical::Json, LeafType::TEXT) => Ok(()),
        _ if from == to => Ok(()),
        _ => Err(CastError::Unfit("has a type that this format cannot hold")),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum TimestampForm {
    Int96,
    Count(Unit),
}

impl TimestampForm {
    fn of(leaf: LeafType) -> Option<Self> {
        match (leaf.physical, leaf.logical) {
            (Physical::Int96, _) => Some(Self::Int96),
            (Physical::Int64, Logical::Timestamp { unit, .. }) => Some(Self::Count(unit)),
            _ => None,
        }
    }
}

fn cast_timestamps(values: &mut Values, from: TimestampForm, to: TimestampForm) -> Result<(), CastError> {
    let nanos_in = |unit: Unit| i128::from(1_000_000_000 / unit.per_second());
    let stored = std::mem::take(values);
    for at in 0..stored.len() {
        let nanos = match from {
            TimestampForm::Int96 => int96_nanos(stored.strings.get(at)),
            TimestampForm::Count(unit) => i128::from(stored.words[at] as i64) * nanos_in(unit),
        };
        match to {
            TimestampForm::Int96 => values.push_int96(nanos),
            TimestampForm::Count(unit) if nanos % nanos_in(unit) != 0 => {
                return Err(CastError::FinerThanUnit);
            }
            TimestampForm::Count(unit) => {
                let count = i64::try_from(nanos / nanos_in(unit)).or(Err(CastError::Unfit(
                    "has timestamps with nanoseconds and others outside the years 1678 to 2261; only profile = \"hive\" holds both",
                )))?;
                values.words.push(count as u64);
            }
        }
    }
    Ok(())
}
