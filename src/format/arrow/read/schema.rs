//! An Arrow schema: as [`Node`]s to decode, and as the [`Field`]s that they become.
//!
//! Every field but the key of a map is optional, since Arrow's writers do not check what they call
//! non-nullable.

use std::collections::HashMap;

use arrow_ipc::{self as ipc, Type};

use super::values::{Int, Primitive, primitive};
use crate::error::{Fault, Result, excerpt};
use crate::format::arrow::{EXTENSION_METADATA, EXTENSION_NAME, damaged, unsupported};
use crate::model::{
    Field, FieldKind, GroupKind, LeafType, Logical, Physical, Repetition, check_no_empty_struct,
    check_outline, collection,
};

pub(super) struct Schema {
    pub fields: Vec<Field>,
    pub nodes: Vec<Node>,
    pub notes: Vec<String>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Node {
    pub form: Form,
    pub children: Vec<Node>,
    pub leaves: usize,
}

#[derive(Clone, PartialEq)]
pub(super) enum Form {
    Null,
    Primitive(Primitive),
    Struct,
    List(Items),
    /// Its child is the struct of a key and a value.
    Map,
    /// `type_ids` has one for each child.
    Union {
        type_ids: Vec<i32>,
        is_dense: bool,
    },
    /// Its children are the ends of the runs, and their values.
    RunEnd(Int),
    /// Its child, the values, is in other messages.
    Dictionary {
        id: i64,
        index: Int,
    },
}

/// How a list says where its items are.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Items {
    Offsets(Int),
    OffsetsAndSizes(Int),
    Fixed(u64),
}

impl Node {
    fn new(form: Form, children: Vec<Node>) -> Self {
        let leaves = match form {
            Form::Null | Form::Primitive(_) => 1,
            Form::RunEnd(_) => children[1].leaves,
            _ => children.iter().map(|child| child.leaves).sum(),
        };
        Self { form, children, leaves }
    }
}

pub(super) fn convert(schema: ipc::Schema) -> Result<Schema> {
    if schema.endianness() != ipc::Endianness::Little {
        return Err(unsupported("it is big-endian; write it again on a little-endian machine"));
    }
    let mut builder = Builder::default();
    let (mut fields, mut nodes) = (Vec::new(), Vec::new());
    for column in schema.fields().into_iter().flatten() {
        builder.column = column.name().unwrap_or_default();
        let (field, node) = builder.field(column)?;
        fields.push(field);
        nodes.push(node);
    }
    let mut outline = vec![fields.len() as u64];
    add_to_outline(&fields, &mut outline);
    check_outline(&outline)?;
    check_no_empty_struct(&fields)?;
    builder.notes.extend(range_index_note(schema));
    builder.notes.dedup();
    Ok(Schema { fields, nodes, notes: builder.notes })
}

fn add_to_outline(fields: &[Field], outline: &mut Vec<u64>) {
    for field in fields {
        let children = match &field.kind {
            FieldKind::Leaf(_) => &[][..],
            FieldKind::Group(_, children) => children,
        };
        outline.push(children.len() as u64);
        add_to_outline(children, outline);
    }
}

/// pandas stores no values for a `RangeIndex`. One with no name merely numbers the rows.
fn range_index_note(schema: ipc::Schema) -> Option<String> {
    let json = schema.custom_metadata()?.iter().find(|pair| pair.key() == Some("pandas"))?.value()?;
    // The rest can hold Python's `NaN`, which is not JSON, so the list is read alone.
    let list = json.split_once("\"index_columns\":")?.1;
    let levels: Vec<serde_json::Value> = serde_json::Deserializer::from_str(list).into_iter().next()?.ok()?;
    let index = levels.iter().find(|level| level["kind"] == "range" && !level["name"].is_null())?;
    let name = excerpt(index["name"].as_str().unwrap_or_default().as_bytes());
    Some(format!(
        "the pandas index \"{name}\" is left out, as the file has no values for it; reset_index() stores them"
    ))
}

#[derive(Default)]
struct Builder<'a> {
    /// The name at the top.
    column: &'a str,
    /// The type of each dictionary's values, by its id.
    dictionaries: HashMap<i64, Node>,
    notes: Vec<String>,
}

impl Builder<'_> {
    fn note(&mut self, remark: &str) {
        self.notes.push(format!("column \"{}\" {remark}", excerpt(self.column.as_bytes())));
    }

    fn field(&mut self, field: ipc::Field) -> Result<(Field, Node)> {
        let (mut kind, mut node) = self.value(field)?;
        self.apply_extension(field, &mut kind, &mut node);
        if let Some(encoding) = field.dictionary() {
            let index = encoding.indexType().map_or(Some(Int::I32), Int::of).ok_or_else(malformed)?;
            if *self.dictionaries.entry(encoding.id()).or_insert_with(|| node.clone()) != node {
                return Err(malformed());
            }
            node = Node::new(Form::Dictionary { id: encoding.id(), index }, vec![node]);
        }
        Ok((Field::new(field.name().unwrap_or_default(), Repetition::Optional, kind), node))
    }

    fn value(&mut self, field: ipc::Field) -> Result<(FieldKind, Node)> {
        let children = field.children().into_iter().flatten().map(|child| self.field(child));
        let (mut fields, nodes): (Vec<Field>, Vec<Node>) = children.collect::<Result<_>>()?;
        let list = |items, item: &mut Field| {
            item.name = "element".into();
            (collection(GroupKind::List, vec![item.clone()]), Form::List(items))
        };
        let (kind, form) = match (field.type_type(), &mut fields[..]) {
            (Type::Struct_, _) => (FieldKind::Group(GroupKind::Struct, fields), Form::Struct),
            (Type::List, [item]) => list(Items::Offsets(Int::I32), item),
            (Type::LargeList, [item]) => list(Items::Offsets(Int::I64), item),
            (Type::ListView, [item]) => list(Items::OffsetsAndSizes(Int::I32), item),
            (Type::LargeListView, [item]) => list(Items::OffsetsAndSizes(Int::I64), item),
            (Type::FixedSizeList, [item]) => {
                let size = field.type_as_fixed_size_list().and_then(|list| list.listSize().try_into().ok());
                list(Items::Fixed(size.ok_or_else(malformed)?), item)
            }
            (Type::Map, [Field { kind: FieldKind::Group(_, pair), .. }]) if nodes[0].form == Form::Struct => {
                let [key, value] = &pair[..] else {
                    return Err(malformed());
                };
                let key = Field::new("key", Repetition::Required, key.kind.clone());
                let value = Field::new("value", Repetition::Optional, value.kind.clone());
                (collection(GroupKind::Map, vec![key, value]), Form::Map)
            }
            (Type::Union, _) => {
                let union = field.type_as_union().ok_or_else(malformed)?;
                let type_ids: Vec<i32> = match union.typeIds() {
                    Some(ids) => ids.iter().collect(),
                    None => (0..fields.len() as i32).collect(),
                };
                if type_ids.len() != fields.len() {
                    return Err(malformed());
                }
                let is_dense = union.mode() == ipc::UnionMode::Dense;
                (FieldKind::Group(GroupKind::Union, fields), Form::Union { type_ids, is_dense })
            }
            (Type::RunEndEncoded, [_, values]) => match nodes[0].form {
                Form::Primitive(Primitive::Int(ends)) => (values.kind.clone(), Form::RunEnd(ends)),
                _ => return Err(malformed()),
            },
            (Type::Null, []) => (FieldKind::Leaf(LeafType::new(Physical::Int32, Logical::Plain)), Form::Null),
            (_, []) => {
                let (primitive, leaf) = primitive(field).ok_or_else(|| self.unknown(field))?;
                if let Logical::Duration { unit } = leaf.logical {
                    self.note(&format!(
                        "is a duration, which only Arrow has a type for; elsewhere it is a number of {}",
                        unit.name()
                    ));
                }
                (FieldKind::Leaf(leaf), Form::Primitive(primitive))
            }
            _ => return Err(malformed()),
        };
        Ok((kind, Node::new(form, nodes)))
    }

    fn unknown(&self, field: ipc::Field) -> Fault {
        let name = field.type_type().variant_name().unwrap_or("unknown");
        let column = excerpt(self.column.as_bytes());
        damaged(format_args!("column \"{column}\" has a type ({name}) that twinfs cannot read"))
    }

    fn apply_extension(&mut self, field: ipc::Field, kind: &mut FieldKind, node: &mut Node) {
        let metadata = |key| field.custom_metadata()?.iter().find(|pair| pair.key() == Some(key))?.value();
        let Some(name) = metadata(EXTENSION_NAME) else {
            return;
        };
        match (name, kind, &mut node.form) {
            ("arrow.json", FieldKind::Leaf(LeafType::TEXT), _) => {}
            ("arrow.uuid", FieldKind::Leaf(leaf), Form::Primitive(Primitive::Fixed(16))) => {
                leaf.logical = Logical::Uuid
            }
            ("arrow.bool8", FieldKind::Leaf(leaf), Form::Primitive(primitive @ Primitive::Int(Int::I8))) => {
                (*leaf, *primitive) = (LeafType::new(Physical::Bool, Logical::Plain), Primitive::Bool8);
            }
            _ => {
                let described = format!("{name} {}", metadata(EXTENSION_METADATA).unwrap_or(""));
                self.note(&format!(
                    "has the Arrow extension type \"{}\", which twinfs does not interpret; its values are shown as they are stored",
                    excerpt(described.trim_end().as_bytes()),
                ));
            }
        }
    }
}

fn malformed() -> Fault {
    damaged("its schema has a type whose parts do not fit it")
}
