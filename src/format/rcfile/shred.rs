//! From a Hive type to the fields of a schema, and from its values to the levels of their leaves.

use std::ops::Range;

use crate::model::{
    Column, Depth, Field, FieldKind, GroupKind, LeafBatch, LeafType, Logical, Physical, Repetition, Unit,
    Values, names,
};
use crate::settings::{HiveScalar, HiveType};

/// A column, or a part of one.
pub(super) struct Node {
    /// Of a value that is not null.
    depth: Depth,
    /// Counted within its column.
    leaves: Range<usize>,
    pub shape: Shape,
}

pub(super) enum Shape {
    Scalar(HiveScalar),
    /// Each entry of an array is one item, and each of a map a key and a value.
    Entries(Vec<Node>),
    Struct(Vec<Node>),
}

/// A value of a [`HiveScalar`].
pub(super) enum Scalar<'a> {
    /// As in [`Values::words`].
    Word(u64),
    Bytes(&'a [u8]),
    Decimal(i128),
    Nanos(i128),
}

impl Scalar<'_> {
    pub fn integer(value: i64, bits: u8) -> Option<Self> {
        matches!(value >> (bits - 1), 0 | -1).then_some(Self::Word(value as u64))
    }

    /// The number `digits` × 10^-`places`, if a decimal of this size holds it exactly.
    pub fn decimal(digits: i128, places: usize, precision: u8, scale: u8) -> Option<Self> {
        let factor = 10_i128.checked_pow(places.abs_diff(scale.into()).try_into().ok()?)?;
        let unscaled = if places <= scale.into() {
            digits.checked_mul(factor)?
        } else {
            Some(digits / factor).filter(|_| digits % factor == 0)?
        };
        (unscaled.unsigned_abs() < 10_u128.pow(precision.into())).then_some(Self::Decimal(unscaled))
    }

    #[inline]
    pub fn push_to(self, values: &mut Values, leaf: LeafType) {
        match (self, leaf.physical) {
            (Self::Word(word), _) => values.words.push(word),
            (Self::Bytes(bytes), _) => values.strings.push(bytes),
            (Self::Decimal(unscaled), Physical::Fixed(width)) => values.push_decimal(unscaled, width),
            (Self::Decimal(_), _) => unreachable!("a decimal has a fixed width"),
            (Self::Nanos(nanos), _) => values.push_int96(nanos),
        }
    }
}

pub(super) fn leaf_type(scalar: HiveScalar) -> LeafType {
    let (physical, logical) = match scalar {
        HiveScalar::Boolean => (Physical::Bool, Logical::Plain),
        HiveScalar::Integer { bits: 64 } => (Physical::Int64, Logical::Plain),
        HiveScalar::Integer { bits: 32 } => (Physical::Int32, Logical::Plain),
        HiveScalar::Integer { bits } => (Physical::Int32, Logical::Narrow(bits)),
        HiveScalar::Float => (Physical::Float, Logical::Plain),
        HiveScalar::Double => (Physical::Double, Logical::Plain),
        HiveScalar::Decimal { precision, scale } => return LeafType::decimal(precision, scale),
        HiveScalar::String => (Physical::Bytes, Logical::Text),
        HiveScalar::Binary => (Physical::Bytes, Logical::Plain),
        HiveScalar::Date => (Physical::Int32, Logical::Date),
        // INT96 keeps both the nanoseconds and the whole range of years.
        HiveScalar::Timestamp | HiveScalar::Instant => {
            (Physical::Int96, Logical::Timestamp { unit: Unit::Nanos, utc: scalar == HiveScalar::Instant })
        }
    };
    LeafType::new(physical, logical)
}

/// Takes the values of one column apart into its leaves.
pub(super) struct Shredder {
    pub root: Node,
    pub field: Field,
    leaves: Vec<Leaf>,
}

struct Leaf {
    kind: LeafType,
    repeats: bool,
}

impl Shredder {
    pub fn new(name: &str, kind: &HiveType) -> Self {
        let mut leaves = Vec::new();
        let (root, field) = build(name, kind, Repetition::Optional, Depth::default(), &mut leaves);
        Self { root, field, leaves }
    }

    pub fn leaf_count(&self) -> usize {
        self.leaves.len()
    }

    /// `batch` has the leaves of this column alone.
    pub fn output<'a>(&'a self, batch: &'a mut [LeafBatch]) -> Output<'a> {
        Output { batch, leaves: &self.leaves, has_julian_dates: false }
    }
}

fn build(
    name: &str,
    kind: &HiveType,
    repetition: Repetition,
    above: Depth,
    leaves: &mut Vec<Leaf>,
) -> (Node, Field) {
    let (depth, first_leaf) = (above.below(repetition), leaves.len());
    let mut entries = |group, wrapper: &str, parts: &[(&str, &HiveType, Repetition)]| {
        let inside = depth.below(Repetition::Repeated);
        let parts =
            parts.iter().map(|&(name, kind, repetition)| build(name, kind, repetition, inside, leaves));
        let (nodes, fields) = parts.unzip();
        let wrapper = Field::new(wrapper, Repetition::Repeated, FieldKind::Group(GroupKind::Struct, fields));
        (Shape::Entries(nodes), FieldKind::Group(group, vec![wrapper]))
    };
    let (shape, kind) = match kind {
        HiveType::Array(item) => entries(GroupKind::List, "list", &[("element", item, Repetition::Optional)]),
        HiveType::Map(key, value) => entries(
            GroupKind::Map,
            "key_value",
            &[("key", &HiveType::Scalar(*key), Repetition::Required), ("value", value, Repetition::Optional)],
        ),
        HiveType::Struct(parts) => {
            let names = names::unique(parts.iter().map(|(name, _)| name.clone()));
            let parts = names.iter().zip(parts);
            let (nodes, fields) =
                parts.map(|(name, (_, kind))| build(name, kind, Repetition::Optional, depth, leaves)).unzip();
            (Shape::Struct(nodes), FieldKind::Group(GroupKind::Struct, fields))
        }
        HiveType::Scalar(scalar) => {
            leaves.push(Leaf { kind: leaf_type(*scalar), repeats: depth.rep > 0 });
            (Shape::Scalar(*scalar), FieldKind::Leaf(leaf_type(*scalar)))
        }
    };
    (Node { depth, leaves: first_leaf..leaves.len(), shape }, Field::new(name, repetition, kind))
}

impl Node {
    /// The repetition level of the entry at `index`, in an array or a map that itself has the level `rep`.
    pub fn rep_of_entry(&self, index: usize, rep: u8) -> u8 {
        if index == 0 { rep } else { self.depth.rep + 1 }
    }
}

/// Each method takes the repetition level at which its value starts.
pub(super) struct Output<'a> {
    batch: &'a mut [LeafBatch],
    leaves: &'a [Leaf],
    /// A count of days or seconds reached back before the Gregorian calendar.
    pub has_julian_dates: bool,
}

impl Output<'_> {
    #[inline]
    fn levels(&mut self, leaf: usize, def: u8, rep: u8) -> &mut Column {
        let column = &mut self.batch[leaf].column;
        column.def.push(def);
        if self.leaves[leaf].repeats {
            column.rep.push(rep);
        }
        column
    }

    #[inline]
    pub fn value(&mut self, node: &Node, rep: u8, value: Scalar) {
        let (leaf, kind) = (node.leaves.start, self.leaves[node.leaves.start].kind);
        value.push_to(&mut self.levels(leaf, node.depth.def, rep).values, kind);
    }

    /// Not for the key of a map.
    #[inline]
    pub fn null(&mut self, node: &Node, rep: u8) {
        for leaf in node.leaves.clone() {
            self.levels(leaf, node.depth.def - 1, rep);
        }
    }

    /// An array or a map with no entries.
    pub fn empty(&mut self, node: &Node, rep: u8) {
        for leaf in node.leaves.clone() {
            self.levels(leaf, node.depth.def, rep);
        }
    }
}
