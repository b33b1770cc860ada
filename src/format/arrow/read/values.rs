//! Arrow's types of single values, and how each becomes one of the model.

use std::io::Write;
use std::ops::Range;

use arrow_ipc::{self as ipc, Type};

use super::budget::Budget;
use super::buffer::Buffer;
use crate::error::{Fault, Result};
use crate::format::arrow::damaged;
use crate::model::{LeafType, Logical, Physical, Unit, Values};

const DAY_MILLIS: i64 = 86_400_000;

/// An integer of 1, 2, 4 or 8 bytes.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Int {
    width: u8,
    is_signed: bool,
}

impl Int {
    pub const I8: Self = Self { width: 1, is_signed: true };
    pub const I32: Self = Self { width: 4, is_signed: true };
    pub const I64: Self = Self { width: 8, is_signed: true };

    pub fn of(int: ipc::Int) -> Option<Self> {
        let width = matches!(int.bitWidth(), 8 | 16 | 32 | 64).then_some(int.bitWidth() / 8)?;
        Some(Self { width: width as u8, is_signed: int.is_signed() })
    }

    /// Appends the integers of `buffer` at `slots`, as words.
    pub fn read(self, buffer: &mut Buffer, slots: Range<u64>, out: &mut Vec<u64>) -> Result<()> {
        fn widen<const N: usize>(bytes: &[u8], out: &mut Vec<u64>, word: impl Fn([u8; N]) -> u64) {
            out.extend(bytes.as_chunks().0.iter().map(|bytes| word(*bytes)));
        }
        let bytes = buffer.slots(slots, self.width.into())?;
        match (self.width, self.is_signed) {
            (1, true) => widen(bytes, out, |bytes| i8::from_le_bytes(bytes) as u64),
            (1, false) => widen(bytes, out, |bytes| u8::from_le_bytes(bytes).into()),
            (2, true) => widen(bytes, out, |bytes| i16::from_le_bytes(bytes) as u64),
            (2, false) => widen(bytes, out, |bytes| u16::from_le_bytes(bytes).into()),
            (4, true) => widen(bytes, out, |bytes| i32::from_le_bytes(bytes) as u64),
            (4, false) => widen(bytes, out, |bytes| u32::from_le_bytes(bytes).into()),
            _ => widen(bytes, out, u64::from_le_bytes),
        }
        Ok(())
    }

    pub fn all(self, buffer: &mut Buffer, slots: Range<u64>) -> Result<Vec<u64>> {
        let mut words = Vec::new();
        self.read(buffer, slots, &mut words)?;
        Ok(words)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Primitive {
    Bool,
    Bool8,
    /// Floats too, as their bits.
    Int(Int),
    /// A date in milliseconds.
    Date64,
    /// It is multiplied by ten to the power of `shift`, which undoes a negative scale.
    Decimal {
        width: u8,
        shift: u32,
        to: Physical,
    },
    Interval(ipc::IntervalUnit),
    Fixed(u64),
    Offsets(Int),
    Views,
}

/// `None` for a type that is not known, or whose parameters cannot be.
pub(super) fn primitive(field: ipc::Field) -> Option<(Primitive, LeafType)> {
    use Logical::Plain;
    use Physical::{Bytes, Fixed, Int32, Int64};
    let (int32, int64) = (Primitive::Int(Int::I32), Primitive::Int(Int::I64));
    let is_text = matches!(field.type_type(), Type::Utf8 | Type::LargeUtf8 | Type::Utf8View);
    let string = |primitive| (primitive, Bytes, if is_text { Logical::Text } else { Plain });
    let (primitive, physical, logical) = match field.type_type() {
        Type::Bool => (Primitive::Bool, Physical::Bool, Plain),
        Type::Int => match field.type_as_int().map(|int| (int, int.bitWidth(), int.is_signed()))? {
            // Only Polars writes these.
            (_, 128, is_signed) => (Primitive::Fixed(16), Fixed(16), Logical::Int128 { is_signed }),
            (int, bits @ (8 | 16), true) => {
                (Primitive::Int(Int::of(int)?), Int32, Logical::Narrow(bits as u8))
            }
            (int, 8 | 16, false) => (Primitive::Int(Int::of(int)?), Int32, Plain),
            (_, 32, is_signed) => (int32, Int32, if is_signed { Plain } else { Logical::Unsigned }),
            (_, 64, is_signed) => (int64, Int64, if is_signed { Plain } else { Logical::Unsigned }),
            _ => return None,
        },
        Type::FloatingPoint => match field.type_as_floating_point()?.precision() {
            ipc::Precision::HALF => (Primitive::Fixed(2), Fixed(2), Logical::Float16),
            ipc::Precision::SINGLE => (int32, Physical::Float, Plain),
            ipc::Precision::DOUBLE => (int64, Physical::Double, Plain),
            _ => return None,
        },
        Type::Decimal => decimal(field.type_as_decimal()?)?,
        Type::Date => match field.type_as_date()?.unit() {
            ipc::DateUnit::DAY => (int32, Int32, Logical::Date),
            ipc::DateUnit::MILLISECOND => (Primitive::Date64, Int32, Logical::Date),
            _ => return None,
        },
        Type::Time => {
            match field.type_as_time().and_then(|time| Some((unit(time.unit())?, time.bitWidth())))? {
                (unit @ (Unit::Seconds | Unit::Millis), 32) => (int32, Int32, Logical::Time { unit }),
                (unit @ (Unit::Micros | Unit::Nanos), 64) => (int64, Int64, Logical::Time { unit }),
                _ => return None,
            }
        }
        Type::Timestamp => {
            let stamp = field.type_as_timestamp()?;
            let utc = stamp.timezone().is_some_and(|zone| !zone.is_empty());
            (int64, Int64, Logical::Timestamp { unit: unit(stamp.unit())?, utc })
        }
        Type::Duration => (int64, Int64, Logical::Duration { unit: unit(field.type_as_duration()?.unit())? }),
        Type::Interval => {
            let unit = field.type_as_interval()?.unit();
            unit.variant_name()?;
            (Primitive::Interval(unit), Bytes, Logical::Interval)
        }
        Type::FixedSizeBinary => {
            let width = usize::try_from(field.type_as_fixed_size_binary()?.byteWidth()).ok()?;
            (Primitive::Fixed(width as u64), Fixed(width), Plain)
        }
        Type::Binary | Type::Utf8 => string(Primitive::Offsets(Int::I32)),
        Type::LargeBinary | Type::LargeUtf8 => string(Primitive::Offsets(Int::I64)),
        Type::BinaryView | Type::Utf8View => string(Primitive::Views),
        _ => return None,
    };
    Some((primitive, LeafType::new(physical, logical)))
}

fn unit(unit: ipc::TimeUnit) -> Option<Unit> {
    [Unit::Seconds, Unit::Millis, Unit::Micros, Unit::Nanos].get(usize::try_from(unit.0).ok()?).copied()
}

fn decimal(decimal: ipc::Decimal) -> Option<(Primitive, Physical, Logical)> {
    let width = matches!(decimal.bitWidth(), 32 | 64 | 128 | 256).then_some(decimal.bitWidth() / 8)? as u8;
    let (scale, shift) = (decimal.scale().max(0) as u32, decimal.scale().min(0).unsigned_abs());
    let precision = (u32::try_from(decimal.precision()).ok()? + shift).max(scale);
    let to = match precision {
        1..=18 => Physical::Int64,
        19..=38 => Physical::Fixed(16),
        39..=76 => Physical::Fixed(32),
        _ => return None,
    };
    Some((Primitive::Decimal { width, shift, to }, to, Logical::Decimal { precision, scale }))
}

impl Primitive {
    /// Appends the values at `slots`, none of which is null. `buffers` are those after the validity.
    pub fn read(
        self,
        buffers: &mut [Buffer],
        slots: Range<u64>,
        out: &mut Values,
        budget: &mut Budget,
    ) -> Result<()> {
        let (first, data) = buffers.split_first_mut().ok_or_else(|| damaged("a buffer is missing"))?;
        match self {
            Self::Bool => out.words.extend(first.bits(slots)?.map(u64::from)),
            Self::Bool8 => out.words.extend(first.slots(slots, 1)?.iter().map(|&byte| u64::from(byte != 0))),
            Self::Int(int) => int.read(first, slots, &mut out.words)?,
            Self::Date64 => {
                for millis in Int::I64.all(first, slots)?.into_iter().map(|word| word as i64) {
                    let days = i32::try_from(millis / DAY_MILLIS).ok().filter(|_| millis % DAY_MILLIS == 0);
                    out.words
                        .push(days.ok_or_else(|| {
                            unfit("has the type date64, and a value that is not a whole day")
                        })? as u64);
                }
            }
            Self::Decimal { width, shift, to } => {
                for bytes in first.slots(slots, width.into())?.chunks(width.into()) {
                    push_decimal(out, bytes, shift, to)
                        .ok_or_else(|| unfit("has a decimal with more digits than its type"))?;
                }
            }
            Self::Interval(unit) => {
                let width = 4 << unit.0;
                for bytes in first.slots(slots, width)?.chunks(width as usize) {
                    put_interval(&mut out.strings.data, bytes);
                    out.strings.ends.push(out.strings.data.len());
                }
            }
            Self::Fixed(width) => {
                let (start, count) = (out.strings.data.len(), slots.end - slots.start);
                budget.charge(count.saturating_mul(width))?;
                out.strings.data.extend_from_slice(first.slots(slots, width)?);
                out.strings.ends.extend((1..=count).map(|at| start + (at * width) as usize));
            }
            Self::Offsets(int) => {
                let offsets = int.all(first, slots.start..slots.end + 1)?;
                if !offsets.is_sorted() {
                    return Err(damaged("the offsets of a column go backwards"));
                }
                let (bytes, start) = (offsets[0]..offsets[offsets.len() - 1], out.strings.data.len());
                data[0].check(&bytes)?;
                budget.charge(bytes.end - bytes.start)?;
                out.strings.ends.extend(offsets[1..].iter().map(|end| start + (end - bytes.start) as usize));
                out.strings.data.extend_from_slice(data[0].get(bytes)?);
            }
            Self::Views => {
                for view in first.slots(slots, 16)?.as_chunks::<16>().0 {
                    let [len, _, buffer, offset] =
                        [0, 32, 64, 96].map(|shift| (u128::from_le_bytes(*view) >> shift) as u32);
                    if len <= 12 {
                        out.strings.push(&view[4..][..len as usize]);
                        continue;
                    }
                    let buffer =
                        data.get_mut(buffer as usize).ok_or_else(|| damaged("a view points to no buffer"))?;
                    let bytes = offset.into()..u64::from(offset) + u64::from(len);
                    buffer.check(&bytes)?;
                    budget.charge(len.into())?;
                    out.strings.push(buffer.get(bytes)?);
                }
            }
        }
        Ok(())
    }
}

/// The decoder fills in the name of the column.
fn unfit(problem: &str) -> Fault {
    Fault::Value { column: String::new(), problem: problem.into() }
}

/// `bytes` has the lowest first. Returns `None` if the value does not fit `to`.
fn push_decimal(out: &mut Values, bytes: &[u8], shift: u32, to: Physical) -> Option<()> {
    // There is room for 32 bytes times ten to the power of 76.
    let sign = (*bytes.last()? as i8 >> 7) as u8;
    let mut wide = [sign; 64];
    wide[..bytes.len()].copy_from_slice(bytes);
    for _ in 0..shift {
        let mut carry = 0;
        for byte in &mut wide {
            carry += u16::from(*byte) * 10;
            (*byte, carry) = (carry as u8, carry >> 8);
        }
    }
    let (kept, excess) = wide.split_at_mut(if let Physical::Fixed(width) = to { width } else { 8 });
    if excess.iter().fold(kept.last()? >> 7 != sign & 1, |is_lost, &byte| is_lost | (byte != sign)) {
        return None;
    }
    if to.is_word() {
        out.words.push(u64::from_le_bytes(*kept.first_chunk()?));
    } else {
        kept.reverse();
        out.strings.push(kept);
    }
    Some(())
}

/// An ISO 8601 duration. The length of `bytes` tells which of Arrow's three kinds of interval they are.
fn put_interval(out: &mut Vec<u8>, bytes: &[u8]) {
    let bits = bytes.iter().rfold(0, |bits, &byte| bits << 8 | u128::from(byte));
    let (first, second) = (bits as i32, (bits >> 32) as i32);
    let (months, days, nanos) = match bytes.len() {
        8 => (0, first, i64::from(second) * 1_000_000),
        _ => (first, second, (bits >> 64) as i64),
    };
    let (seconds, fraction) = (nanos.unsigned_abs() / 1_000_000_000, nanos.unsigned_abs() % 1_000_000_000);
    // Writing to memory cannot fail.
    let _ = write!(out, "P{months}M{days}DT{}{seconds}.{fraction:09}", if nanos < 0 { "-" } else { "" });
    for _ in 0..3 {
        if out.ends_with(b"000") {
            out.truncate(out.len() - 3);
        }
    }
    out.pop_if(|last| *last == b'.');
    out.push(b'S');
}
