//! What the metadata that writers add to a footer says of the values.
//!
//! Where it gives stored values another type, the schema is changed. Where the values themselves have to
//! change, a leaf gets a [`Correction`]. What is not understood gets a note.

mod arrow;
mod correction;
mod pandas;
mod period;
mod rebase;
mod spark;

use std::collections::BTreeMap;

pub(super) use self::correction::Correction;
pub(super) use self::pandas::RangeIndex;
use super::footer::Footer;
use super::schema::subject;
use crate::model::{Field, FieldKind, GroupKind, LeafType, Logical, Repetition, Unit};

#[derive(Default)]
pub(super) struct Findings {
    /// By the number of the stored leaf.
    pub corrections: BTreeMap<usize, Correction>,
    /// Columns that the file has no values for.
    pub indexes: Vec<RangeIndex>,
    pub notes: Vec<String>,
}

/// `rows` is the number in the whole file.
pub(super) fn interpret(footer: &Footer, schema: &mut [Field], rows: u64, findings: &mut Findings) {
    arrow::interpret(footer, schema, findings);
    spark::interpret(footer, schema, findings);
    pandas::interpret(footer, schema, rows, findings);
    note_geometries(footer, schema, findings);
    if footer.created_by.starts_with("DuckDB") {
        each_leaf(schema, &mut |mut place| {
            if let Some(LeafType { logical: Logical::Timestamp { unit: Unit::Nanos, utc }, .. }) =
                place.leaf()
            {
                place.retype(Logical::NanosOrInfinity { utc });
            }
        });
    }
}

/// GeoParquet lists its columns under one key.
fn note_geometries(footer: &Footer, schema: &[Field], findings: &mut Findings) {
    let Some(geo) =
        footer.value("geo").and_then(|json| serde_json::from_slice::<serde_json::Value>(json).ok())
    else {
        return;
    };
    for node in schema.iter().filter(|node| geo["columns"].get(&node.name).is_some()) {
        let subject = subject(&node.name, None);
        findings
            .notes
            .push(format!("{subject} holds GeoParquet geometries, which are shown as they are stored"));
    }
}

/// A node of the stored schema, and where it is.
struct Place<'a> {
    node: &'a mut Field,
    first_leaf: usize,
    /// The name at the top, unless that is this node's.
    column: Option<std::rc::Rc<str>>,
}

impl<'a> Place<'a> {
    fn columns(schema: &'a mut [Field]) -> Vec<Self> {
        Self::siblings(schema, 0, None)
    }

    fn siblings(nodes: &'a mut [Field], mut next_leaf: usize, column: Option<std::rc::Rc<str>>) -> Vec<Self> {
        let places = nodes.iter_mut().map(|node| {
            let first_leaf = next_leaf;
            next_leaf += node.leaf_count();
            Self { node, first_leaf, column: column.clone() }
        });
        places.collect()
    }

    fn children(self) -> Vec<Self> {
        let column = self.column.unwrap_or_else(|| self.node.name.as_str().into());
        match &mut self.node.kind {
            FieldKind::Leaf(_) => Vec::new(),
            FieldKind::Group(_, children) => Self::siblings(children, self.first_leaf, Some(column)),
        }
    }

    /// The parts as a type system sees them: a list's item, a map's key and value, or a struct's fields.
    fn members(self) -> Vec<Self> {
        let has_wrapper = match &self.node.kind {
            FieldKind::Group(kind, children) => match (kind, &children[..]) {
                (GroupKind::List, [repeated]) => self.node.wraps_items_in(repeated),
                (GroupKind::Map, [repeated]) => repeated.repetition == Repetition::Repeated,
                _ => false,
            },
            FieldKind::Leaf(_) => false,
        };
        let children = self.children();
        if has_wrapper { children.into_iter().flat_map(Self::children).collect() } else { children }
    }

    fn leaf(&self) -> Option<LeafType> {
        match self.node.kind {
            FieldKind::Leaf(leaf) => Some(leaf),
            FieldKind::Group(..) => None,
        }
    }

    fn retype(&mut self, logical: Logical) {
        if let FieldKind::Leaf(leaf) = &mut self.node.kind {
            leaf.logical = logical;
        }
    }

    /// Returns false if the node is not a group.
    fn mark_as_variant(&mut self) -> bool {
        let FieldKind::Group(kind, _) = &mut self.node.kind else {
            return false;
        };
        *kind = GroupKind::Variant;
        true
    }

    fn subject(&self) -> String {
        match &self.column {
            Some(column) => subject(column, Some(&self.node.name)),
            None => subject(&self.node.name, None),
        }
    }
}

/// Visits every leaf that is not part of a variant.
fn each_leaf(schema: &mut [Field], visit: &mut dyn FnMut(Place)) {
    fn walk(places: Vec<Place>, visit: &mut dyn FnMut(Place)) {
        for place in places {
            match place.node.kind {
                FieldKind::Leaf(_) => visit(place),
                FieldKind::Group(GroupKind::Variant, _) => {}
                FieldKind::Group(..) => walk(place.children(), visit),
            }
        }
    }
    walk(Place::columns(schema), visit);
}
