//! The ORC types that hold values, and the leaf that each becomes.

use super::time::Clock;
use crate::model::{LeafType, Logical, Physical, Unit};

/// A column that holds values.
#[derive(Clone, Copy)]
pub(super) enum Primitive {
    Boolean,
    Byte,
    /// Of this many bits.
    Integer(u8),
    Float,
    Double,
    Text,
    Binary,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Date(Clock),
    Timestamp {
        clock: Clock,
        utc: bool,
    },
    /// An integer that is a timestamp without a zone.
    LocalMicros,
    /// An integer that is a time of day.
    Time(Unit),
    MonthsInterval,
    MicrosInterval,
}

impl Primitive {
    pub fn leaf_type(self) -> LeafType {
        let (physical, logical) = match self {
            Self::Boolean => (Physical::Bool, Logical::Plain),
            Self::Byte => (Physical::Int32, Logical::Narrow(8)),
            Self::Integer(64) => (Physical::Int64, Logical::Plain),
            Self::Integer(32) => (Physical::Int32, Logical::Plain),
            Self::Integer(bits) => (Physical::Int32, Logical::Narrow(bits)),
            Self::Float => (Physical::Float, Logical::Plain),
            Self::Double => (Physical::Double, Logical::Plain),
            Self::Text => (Physical::Bytes, Logical::Text),
            Self::MonthsInterval | Self::MicrosInterval => (Physical::Bytes, Logical::Interval),
            Self::Binary => (Physical::Bytes, Logical::Plain),
            Self::Decimal { precision, scale } => return LeafType::decimal(precision, scale),
            Self::Date(_) => (Physical::Int32, Logical::Date),
            // INT96 keeps both the nanoseconds and the whole range of years.
            Self::Timestamp { utc, .. } => (Physical::Int96, Logical::Timestamp { unit: Unit::Nanos, utc }),
            Self::LocalMicros => return LeafType::timestamp(Unit::Micros, false),
            Self::Time(unit) => (Physical::Int64, Logical::Time { unit }),
        };
        LeafType::new(physical, logical)
    }
}
