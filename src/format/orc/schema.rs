//! The Arrow schema of an ORC file as [`Node`]s.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};

use crate::error::{Fault, Result};
use crate::format::column::{GroupKind, LeafType, Logical, Node, NodeKind, Physical, Repetition, Unit};

/// Returns the nodes, and the Arrow schema to decode with.
pub(super) fn convert(schema: &Schema) -> (Vec<Node>, SchemaRef) {
    let fields: Vec<_> = schema.fields().iter().map(with_wide_timestamps).collect();
    (schema.fields().iter().map(named).collect(), Arc::new(Schema::new(fields)))
}

/// Asked for as decimals, timestamps keep both their nanoseconds and their whole range of years.
fn with_wide_timestamps(field: &FieldRef) -> FieldRef {
    let kind = match field.data_type() {
        DataType::Timestamp(..) => DataType::Decimal128(38, 9),
        DataType::List(item) => DataType::List(with_wide_timestamps(item)),
        DataType::Map(entries, sorted) => DataType::Map(with_wide_timestamps(entries), *sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(with_wide_timestamps).collect()),
        DataType::Union(variants, mode) => DataType::Union(
            variants.iter().map(|(id, variant)| (id, with_wide_timestamps(variant))).collect(),
            *mode,
        ),
        other => other.clone(),
    };
    Arc::new(Field::clone(field).with_data_type(kind))
}

fn named(field: &FieldRef) -> Node {
    optional(field.name(), field)
}

fn optional(name: &str, field: &Field) -> Node {
    Node::new(name, Repetition::Optional, node_kind(field.data_type()))
}

fn node_kind(kind: &DataType) -> NodeKind {
    let leaf = |physical, logical| NodeKind::Leaf(LeafType::new(physical, logical));
    let collection = |kind, name, fields| {
        let repeated = Node::new(name, Repetition::Repeated, NodeKind::Group(GroupKind::Struct, fields));
        NodeKind::Group(kind, vec![repeated])
    };
    match kind {
        DataType::Boolean => leaf(Physical::Bool, Logical::Plain),
        DataType::Int8 => leaf(Physical::Int32, Logical::Narrow(8)),
        DataType::Int16 => leaf(Physical::Int32, Logical::Narrow(16)),
        DataType::Int32 => leaf(Physical::Int32, Logical::Plain),
        DataType::Int64 => leaf(Physical::Int64, Logical::Plain),
        DataType::Float32 => leaf(Physical::Float, Logical::Plain),
        DataType::Float64 => leaf(Physical::Double, Logical::Plain),
        DataType::Utf8 => leaf(Physical::Bytes, Logical::Text),
        DataType::Date32 => leaf(Physical::Int32, Logical::Date),
        DataType::Decimal128(precision, scale) => NodeKind::Leaf(LeafType::decimal(*precision, *scale as u8)),
        DataType::Timestamp(_, zone) => {
            leaf(Physical::Int96, Logical::Timestamp { unit: Unit::Nanos, utc: zone.is_some() })
        }
        DataType::Struct(fields) => NodeKind::Group(GroupKind::Struct, fields.iter().map(named).collect()),
        DataType::Union(variants, _) => {
            let variants = variants.iter().map(|(id, variant)| optional(&format!("field{id}"), variant));
            NodeKind::Group(GroupKind::Union, variants.collect())
        }
        DataType::List(item) => collection(GroupKind::List, "list", vec![optional("element", item)]),
        DataType::Map(entries, _) => {
            let DataType::Struct(pair) = entries.data_type() else {
                unreachable!("the entries of an Arrow map are structs")
            };
            let key = Node::new("key", Repetition::Required, node_kind(pair[0].data_type()));
            collection(GroupKind::Map, "key_value", vec![key, optional("value", &pair[1])])
        }
        // Binary is the one ORC type that is left.
        _ => leaf(Physical::Bytes, Logical::Plain),
    }
}

/// Gives each leaf the type that `change` returns for its index and its present type.
pub(super) fn retype(schema: &mut [Node], change: impl Fn(usize, LeafType) -> LeafType) {
    fn walk(nodes: &mut [Node], next: &mut usize, change: &impl Fn(usize, LeafType) -> LeafType) {
        for node in nodes {
            match &mut node.kind {
                NodeKind::Group(_, children) => walk(children, next, change),
                NodeKind::Leaf(leaf) => {
                    *leaf = change(*next, *leaf);
                    *next += 1;
                }
            }
        }
    }
    walk(schema, &mut 0, &change);
}

pub(super) fn check_no_empty_struct(nodes: &[Node]) -> Result<()> {
    nodes.iter().try_for_each(|node| match &node.kind {
        NodeKind::Group(_, children) if children.is_empty() => Err(Fault::Value {
            column: node.name.clone(),
            problem: "is a struct with no fields, which Parquet cannot hold; read the CSV twin".into(),
        }),
        NodeKind::Group(_, children) => check_no_empty_struct(children),
        NodeKind::Leaf(_) => Ok(()),
    })
}
