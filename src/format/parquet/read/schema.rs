//! A Parquet file's schema as [`Node`]s.

use parquet::basic::{self, ConvertedType as Old, LogicalType as New, TimeUnit};
use parquet::file::metadata::FileMetaData;
use parquet::schema::types::Type;

use crate::error::{Fault, Result};
use crate::format::column::{GroupKind, LeafType, Logical, Node, NodeKind, Physical, Repetition, Unit};
use crate::format::parquet::damaged;

/// Keeps the work of printing one decimal small.
const MAX_PRECISION: i32 = 1000;

pub(super) fn convert(file: &FileMetaData) -> Result<Vec<Node>> {
    let mut schema = nodes(file.schema())?;
    super::arrow::apply_types(file, &mut schema);
    Ok(schema)
}

fn nodes(group: &Type) -> Result<Vec<Node>> {
    group.get_fields().iter().map(|field| node(field)).collect()
}

fn node(field: &Type) -> Result<Node> {
    let info = field.get_basic_info();
    let repetition = match info.has_repetition().then(|| info.repetition()) {
        Some(basic::Repetition::OPTIONAL) => Repetition::Optional,
        Some(basic::Repetition::REPEATED) => Repetition::Repeated,
        _ => Repetition::Required,
    };
    let kind = if field.is_primitive() {
        NodeKind::Leaf(leaf_type(field)?)
    } else {
        let kind = match (info.logical_type_ref(), info.converted_type()) {
            (Some(New::List), _) | (_, Old::LIST) => GroupKind::List,
            (Some(New::Map), _) | (_, Old::MAP | Old::MAP_KEY_VALUE) => GroupKind::Map,
            _ => GroupKind::Struct,
        };
        NodeKind::Group(kind, nodes(field)?)
    };
    Ok(Node::new(info.name(), repetition, kind))
}

fn leaf_type(field: &Type) -> Result<LeafType> {
    let physical = match (field.get_physical_type(), field) {
        (basic::Type::BOOLEAN, _) => Physical::Bool,
        (basic::Type::INT32, _) => Physical::Int32,
        (basic::Type::INT64, _) => Physical::Int64,
        (basic::Type::INT96, _) => Physical::Int96,
        (basic::Type::FLOAT, _) => Physical::Float,
        (basic::Type::DOUBLE, _) => Physical::Double,
        (basic::Type::BYTE_ARRAY, _) => Physical::Bytes,
        (_, Type::PrimitiveType { type_length, .. }) if *type_length >= 0 => {
            Physical::Fixed(*type_length as usize)
        }
        _ => return Err(damaged("a column has a negative width")),
    };
    let unit_of = |unit: &TimeUnit| match unit {
        TimeUnit::MILLIS => Unit::Millis,
        TimeUnit::MICROS => Unit::Micros,
        TimeUnit::NANOS => Unit::Nanos,
    };
    let info = field.get_basic_info();
    // The library fills in the old annotation from the new one wherever there is a match.
    let logical = match (info.logical_type_ref(), info.converted_type()) {
        (Some(New::Timestamp(stamp)), _) => {
            Logical::Timestamp { unit: unit_of(&stamp.unit), utc: stamp.is_adjusted_to_u_t_c }
        }
        (Some(New::Time(time)), _) => Logical::Time { unit: unit_of(&time.unit) },
        (Some(New::Uuid), _) => Logical::Uuid,
        (Some(New::Float16), _) => Logical::Float16,
        (_, Old::UTF8 | Old::ENUM | Old::JSON) => Logical::Text,
        (_, Old::DECIMAL) if field.get_precision() > MAX_PRECISION => {
            return Err(Fault::Limit {
                what: "the precision of a decimal column".into(),
                limit: format!("{MAX_PRECISION} digits"),
            });
        }
        (_, Old::DECIMAL) => Logical::Decimal {
            precision: field.get_precision().max(0) as u32,
            scale: field.get_scale().clamp(0, MAX_PRECISION) as u32,
        },
        (_, Old::DATE) => Logical::Date,
        (_, Old::TIME_MILLIS) => Logical::Time { unit: Unit::Millis },
        (_, Old::TIME_MICROS) => Logical::Time { unit: Unit::Micros },
        (_, Old::TIMESTAMP_MILLIS) => Logical::Timestamp { unit: Unit::Millis, utc: true },
        (_, Old::TIMESTAMP_MICROS) => Logical::Timestamp { unit: Unit::Micros, utc: true },
        (_, Old::INT_8) => Logical::Narrow(8),
        (_, Old::INT_16) => Logical::Narrow(16),
        // These two fit a signed 32-bit integer as they are.
        (_, Old::UINT_8 | Old::UINT_16) => Logical::Plain,
        (_, Old::UINT_32 | Old::UINT_64) => Logical::Unsigned,
        (_, Old::INTERVAL) => Logical::Interval,
        _ => Logical::Plain,
    };
    Ok(LeafType::new(physical, logical))
}
