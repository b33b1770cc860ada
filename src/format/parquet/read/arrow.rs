//! Types that only the Arrow schema in a footer tells.
//!
//! Arrow's Rust writer stores some kinds of time as bare integers, and Polars its 128-bit integers as
//! bare bytes. The schema is read in its stored form, since the library panics on converting the latter.

use arrow_ipc::{DateUnit, Field, TimeUnit};
use base64::prelude::{BASE64_STANDARD, Engine};
use parquet::arrow::ARROW_SCHEMA_META_KEY;
use parquet::file::metadata::FileMetaData;

use crate::format::column::{LeafType, Logical, Node, NodeKind, Physical, Unit};

/// Refines `schema`, unless the Arrow schema is missing or does not fit it.
pub(super) fn apply_types(file: &FileMetaData, schema: &mut [Node]) -> Option<()> {
    let pair = file.key_value_metadata()?.iter().find(|pair| pair.key == ARROW_SCHEMA_META_KEY)?;
    let bytes = BASE64_STANDARD.decode(pair.value.as_ref()?).ok()?;
    // A marker and a length come before the message.
    let message = arrow_ipc::root_as_message(bytes.strip_prefix(&[0xff; 4])?.get(4..)?).ok()?;
    let mut leaves = Vec::new();
    message.header_as_schema()?.fields()?.iter().for_each(|field| add_leaves(field, &mut leaves));
    (leaves.len() == file.schema_descr().num_columns()).then(|| retype(schema, &mut leaves.into_iter()))
}

fn add_leaves<'a>(field: Field<'a>, leaves: &mut Vec<Field<'a>>) {
    match field.children().filter(|children| !children.is_empty()) {
        Some(children) => children.iter().for_each(|child| add_leaves(child, leaves)),
        None => leaves.push(field),
    }
}

fn retype<'a>(nodes: &mut [Node], fields: &mut impl Iterator<Item = Field<'a>>) {
    for node in nodes {
        match &mut node.kind {
            NodeKind::Group(_, children) => retype(children, fields),
            NodeKind::Leaf(leaf) => {
                leaf.logical = fields.next().and_then(|field| meaning(*leaf, field)).unwrap_or(leaf.logical);
            }
        }
    }
}

fn meaning(stored: LeafType, field: Field) -> Option<Logical> {
    let unit = Unit::Seconds;
    match stored.physical {
        _ if stored.logical != Logical::Plain => None,
        Physical::Fixed(16) => {
            let int = field.type_as_int().filter(|int| int.bitWidth() == 128)?;
            Some(Logical::Int128 { is_signed: int.is_signed() })
        }
        Physical::Int64 if field.type_as_date().is_some_and(|date| date.unit() == DateUnit::MILLISECOND) => {
            Some(Logical::Timestamp { unit: Unit::Millis, utc: false })
        }
        Physical::Int64 => {
            let stamp = field.type_as_timestamp().filter(|stamp| stamp.unit() == TimeUnit::SECOND)?;
            Some(Logical::Timestamp { unit, utc: stamp.timezone().is_some_and(|zone| !zone.is_empty()) })
        }
        Physical::Int32 => field
            .type_as_time()
            .filter(|time| time.unit() == TimeUnit::SECOND)
            .map(|_| Logical::Time { unit }),
        _ => None,
    }
}
