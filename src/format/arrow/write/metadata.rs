//! The flatbuffers of an IPC file: the messages for the schema and for each record batch, and the footer.

use arrow_ipc as ipc;
use flatbuffers::{FlatBufferBuilder, UnionWIPOffset, WIPOffset};
use serde::{Deserialize, Serialize};

use super::types::Storage;
use crate::format::arrow::{ALIGNMENT, CONTINUATION, EXTENSION_METADATA, EXTENSION_NAME, MAGIC};
use crate::model::{Field, FieldKind, GroupKind, LeafType, Logical, Physical, Repetition, Unit, members};

const VERSION: ipc::MetadataVersion = ipc::MetadataVersion::V5;

/// What the footer has to say about a record batch.
#[derive(Serialize, Deserialize)]
pub(super) struct BatchSize {
    pub metadata: u64,
    pub body: u64,
}

pub(super) fn put_schema_message(out: &mut Vec<u8>, fields: &[Field]) {
    let mut builder = FlatBufferBuilder::new();
    let header = schema(&mut builder, fields).as_union_value();
    put_message(out, builder, ipc::MessageHeader::Schema, header, 0);
}

pub(super) fn put_batch_message(
    out: &mut Vec<u8>,
    rows: usize,
    nodes: &[ipc::FieldNode],
    buffers: &[ipc::Buffer],
    body: usize,
) {
    let mut builder = FlatBufferBuilder::new();
    let (nodes, buffers) = (Some(builder.create_vector(nodes)), Some(builder.create_vector(buffers)));
    let batch = ipc::RecordBatchArgs { length: rows as i64, nodes, buffers, ..Default::default() };
    let header = ipc::RecordBatch::create(&mut builder, &batch).as_union_value();
    put_message(out, builder, ipc::MessageHeader::RecordBatch, header, body);
}

/// Pads the message, so that what follows it is aligned if the start of `out` is.
fn put_message(
    out: &mut Vec<u8>,
    mut builder: FlatBufferBuilder,
    header_type: ipc::MessageHeader,
    header: WIPOffset<UnionWIPOffset>,
    body: usize,
) {
    let message = ipc::MessageArgs {
        version: VERSION,
        header_type,
        header: Some(header),
        bodyLength: body as i64,
        custom_metadata: None,
    };
    let message = ipc::Message::create(&mut builder, &message);
    builder.finish(message, None);
    let start = out.len() + 8;
    let end = (start + builder.finished_data().len()).next_multiple_of(ALIGNMENT);
    out.extend(CONTINUATION);
    out.extend(((end - start) as u32).to_le_bytes());
    out.extend(builder.finished_data());
    out.resize(end, 0);
}

/// The end of the stream and the footer, for a file whose first batch starts at `offset`.
pub(super) fn tail(fields: &[Field], mut offset: u64, batches: &[BatchSize], notes: &[String]) -> Vec<u8> {
    let mut blocks = Vec::new();
    for BatchSize { metadata, body } in batches {
        blocks.push(ipc::Block::new(offset as i64, *metadata as i32, *body as i64));
        offset += metadata + body;
    }
    let builder = &mut FlatBufferBuilder::new();
    let footer = ipc::FooterArgs {
        version: VERSION,
        schema: Some(schema(builder, fields)),
        dictionaries: Some(builder.create_vector::<ipc::Block>(&[])),
        recordBatches: Some(builder.create_vector(&blocks)),
        custom_metadata: (!notes.is_empty()).then(|| {
            let pair = key_value(builder, "twinfs.notes", &serde_json::Value::from(notes).to_string());
            builder.create_vector(&[pair])
        }),
    };
    let footer = ipc::Footer::create(builder, &footer);
    builder.finish(footer, None);
    let footer = builder.finished_data();
    [&CONTINUATION[..], &[0; 4], footer, &(footer.len() as u32).to_le_bytes(), MAGIC].concat()
}

fn key_value<'a>(
    builder: &mut FlatBufferBuilder<'a>,
    key: &str,
    value: &str,
) -> WIPOffset<ipc::KeyValue<'a>> {
    let (key, value) = (Some(builder.create_string(key)), Some(builder.create_string(value)));
    ipc::KeyValue::create(builder, &ipc::KeyValueArgs { key, value })
}

fn schema<'a>(builder: &mut FlatBufferBuilder<'a>, fields: &[Field]) -> WIPOffset<ipc::Schema<'a>> {
    let fields: Vec<_> = fields.iter().map(|column| field(builder, column)).collect();
    let fields = Some(builder.create_vector(&fields));
    ipc::Schema::create(builder, &ipc::SchemaArgs { fields, ..Default::default() })
}

/// A member of the union `Type`, and its table.
type Type = (ipc::Type, WIPOffset<UnionWIPOffset>);

/// For the members of `Type` that have no parameters, or whose defaults are right.
fn bare(builder: &mut FlatBufferBuilder, member: ipc::Type) -> Type {
    let table = builder.start_table();
    (member, builder.end_table(table).as_union_value())
}

fn field<'a>(builder: &mut FlatBufferBuilder<'a>, of: &Field) -> WIPOffset<ipc::Field<'a>> {
    let (mut children, mut custom_metadata) = (Vec::new(), None);
    let (type_type, table) = match &of.kind {
        FieldKind::Leaf(leaf) => {
            if leaf.logical == Logical::Uuid {
                let pairs = [(EXTENSION_NAME, "arrow.uuid"), (EXTENSION_METADATA, "")];
                let pairs = pairs.map(|(key, value)| key_value(builder, key, value));
                custom_metadata = Some(builder.create_vector(&pairs));
            }
            leaf_type(builder, *leaf)
        }
        FieldKind::Group(GroupKind::List, repeated) => {
            children.extend(members(repeated).iter().map(|item| field(builder, item)));
            bare(builder, ipc::Type::List)
        }
        FieldKind::Group(GroupKind::Map, repeated) => {
            let mut pair = members(repeated).to_vec();
            pair[0].repetition = Repetition::Required;
            let entries =
                Field::new("entries", Repetition::Required, FieldKind::Group(GroupKind::Struct, pair));
            children.push(field(builder, &entries));
            bare(builder, ipc::Type::Map)
        }
        // Polars cannot open a file with one of Arrow's unions.
        FieldKind::Group(GroupKind::Struct | GroupKind::Union | GroupKind::Variant, fields) => {
            children.extend(fields.iter().map(|child| field(builder, child)));
            bare(builder, ipc::Type::Struct_)
        }
    };
    let field = ipc::FieldArgs {
        name: Some(builder.create_string(&of.name)),
        nullable: of.repetition == Repetition::Optional,
        type_type,
        type_: Some(table),
        dictionary: None,
        children: Some(builder.create_vector(&children)),
        custom_metadata,
    };
    ipc::Field::create(builder, &field)
}

fn leaf_type(builder: &mut FlatBufferBuilder, leaf: LeafType) -> Type {
    let storage = Storage::of(leaf);
    let bits = match storage {
        Storage::Words(width) | Storage::Decimal(width) | Storage::Fixed(width) => {
            (width as i32).saturating_mul(8)
        }
        Storage::Bits | Storage::Variable { .. } => 0,
    };
    macro_rules! table {
        ($member:ident, $args:expr) => {{
            let args = $args;
            (ipc::Type::$member, ipc::$member::create(builder, &args).as_union_value())
        }};
    }
    match (leaf.physical, leaf.logical) {
        (_, Logical::Decimal { precision, scale }) => {
            table!(
                Decimal,
                ipc::DecimalArgs { precision: precision as i32, scale: scale as i32, bitWidth: bits }
            )
        }
        (_, Logical::Date) => table!(Date, ipc::DateArgs { unit: ipc::DateUnit::DAY }),
        (_, Logical::Time { unit }) => table!(Time, ipc::TimeArgs { unit: time_unit(unit), bitWidth: bits }),
        (_, Logical::Timestamp { unit, utc }) => {
            let timezone = utc.then(|| builder.create_string("UTC"));
            table!(Timestamp, ipc::TimestampArgs { unit: time_unit(unit), timezone })
        }
        (_, Logical::NanosOrInfinity { utc }) => leaf_type(builder, LeafType::timestamp(Unit::Nanos, utc)),
        (_, Logical::Duration { unit }) => table!(Duration, ipc::DurationArgs { unit: time_unit(unit) }),
        (_, Logical::Float16) => {
            table!(FloatingPoint, ipc::FloatingPointArgs { precision: ipc::Precision::HALF })
        }
        (Physical::Float, _) => {
            table!(FloatingPoint, ipc::FloatingPointArgs { precision: ipc::Precision::SINGLE })
        }
        (Physical::Double, _) => {
            table!(FloatingPoint, ipc::FloatingPointArgs { precision: ipc::Precision::DOUBLE })
        }
        (Physical::Bool, _) => bare(builder, ipc::Type::Bool),
        (Physical::Int32 | Physical::Int64 | Physical::Int96, logical) => {
            table!(Int, ipc::IntArgs { bitWidth: bits, is_signed: logical != Logical::Unsigned })
        }
        (Physical::Fixed(width), _) => {
            table!(FixedSizeBinary, ipc::FixedSizeBinaryArgs { byteWidth: width as i32 })
        }
        (Physical::Bytes, Logical::Text) => bare(builder, ipc::Type::Utf8),
        (Physical::Bytes, _) => bare(builder, ipc::Type::Binary),
    }
}

fn time_unit(unit: Unit) -> ipc::TimeUnit {
    match unit {
        Unit::Seconds => ipc::TimeUnit::SECOND,
        Unit::Millis => ipc::TimeUnit::MILLISECOND,
        Unit::Micros => ipc::TimeUnit::MICROSECOND,
        Unit::Nanos => ipc::TimeUnit::NANOSECOND,
    }
}
