//! The types that an Arrow twin gives to those of its source, and how their values lie in a buffer.

use crate::error::{Fault, Result, excerpt};
use crate::model::{Leaf, LeafType, Logical, Physical, Unit};

/// The most digits of Arrow's decimals of 16 and of 32 bytes.
const DECIMAL128_DIGITS: u32 = 38;
const DECIMAL256_DIGITS: u32 = 76;

pub(super) fn writable(leaf: LeafType) -> LeafType {
    match (leaf.physical, leaf.logical) {
        (Physical::Int96, logical) => {
            LeafType::timestamp(Unit::Micros, matches!(logical, Logical::Timestamp { utc: true, .. }))
        }
        (_, Logical::Time { unit: Unit::Seconds | Unit::Millis }) => {
            LeafType::new(Physical::Int32, leaf.logical)
        }
        (_, Logical::Time { .. }) => LeafType::new(Physical::Int64, leaf.logical),
        (physical, Logical::Narrow(bits)) if bits != 8 && bits != 16 => {
            LeafType::new(physical, Logical::Plain)
        }
        (Physical::Fixed(0), Logical::Plain) => LeafType::new(Physical::Bytes, Logical::Plain),
        // Polars cannot open a file with Arrow's intervals, nor pyarrow one with 128-bit integers.
        (_, Logical::Text | Logical::Json | Logical::Interval | Logical::Int128 { .. }) => LeafType::TEXT,
        _ => leaf,
    }
}

/// What the twin's type for `leaf` leaves unsaid. It is a fault if the twin has none.
pub(super) fn note(leaf: &Leaf) -> Result<Option<String>> {
    let remark = match leaf.kind.logical {
        Logical::Int128 { .. } => "holds 128-bit integers, which Arrow has no type for; they are text",
        Logical::NanosOrInfinity { .. } => {
            "is in nanoseconds, where engines other than DuckDB show an infinity as a moment of 1677 or 2262"
        }
        Logical::Decimal { precision, .. } if precision > DECIMAL256_DIGITS => {
            let problem =
                format!("is a decimal of {precision} digits, and Arrow's have {DECIMAL256_DIGITS} at most");
            return Err(Fault::Value { column: leaf.path[0].clone(), problem });
        }
        _ => return Ok(None),
    };
    Ok(Some(format!("column \"{}\" {remark}", excerpt(leaf.path[0].as_bytes()))))
}

#[derive(Clone, Copy)]
pub(super) enum Storage {
    Bits,
    /// The low bytes of each word, this many.
    Words(usize),
    /// Of this many bytes, lowest first.
    Decimal(usize),
    Fixed(usize),
    Variable {
        is_text: bool,
    },
}

impl Storage {
    /// `leaf` is [`writable`].
    pub fn of(leaf: LeafType) -> Self {
        match (leaf.physical, leaf.logical) {
            (_, Logical::Decimal { precision, .. }) => {
                Self::Decimal(if precision <= DECIMAL128_DIGITS { 16 } else { 32 })
            }
            (Physical::Bool, _) => Self::Bits,
            (_, Logical::Narrow(bits)) => Self::Words(usize::from(bits / 8)),
            (Physical::Int32 | Physical::Float, _) => Self::Words(4),
            (Physical::Int64 | Physical::Int96 | Physical::Double, _) => Self::Words(8),
            (Physical::Fixed(width), _) => Self::Fixed(width),
            (Physical::Bytes, logical) => Self::Variable { is_text: logical == Logical::Text },
        }
    }
}
