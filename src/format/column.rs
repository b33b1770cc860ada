//! Columns in memory: what every reader yields and every writer takes.
//!
//! The model is Parquet's own. A schema is a tree, only its leaves hold values, and nulls and
//! nesting are told by definition and repetition levels.

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub(crate) const MAX_COLUMNS: usize = 100_000;
/// In nodes of a schema. A list or a map takes two, so 64 of them fit.
pub(crate) const MAX_DEPTH: usize = 130;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Physical {
    Bool,
    Int32,
    Int64,
    Int96,
    Float,
    Double,
    Bytes,
    Fixed(usize),
}

impl Physical {
    /// Whether values are held as [`Values::words`].
    pub fn is_word(self) -> bool {
        !matches!(self, Self::Int96 | Self::Bytes | Self::Fixed(_))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Unit {
    Seconds,
    Millis,
    Micros,
    Nanos,
}

impl Unit {
    pub fn per_second(self) -> i64 {
        1000_i64.pow(self as u32)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Seconds => "seconds",
            Self::Millis => "milliseconds",
            Self::Micros => "microseconds",
            Self::Nanos => "nanoseconds",
        }
    }
}

/// What the bits of a value mean.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Logical {
    Plain,
    Text,
    Uuid,
    Float16,
    /// Parquet's twelve bytes, or in [`Physical::Bytes`] an ISO 8601 duration as text.
    Interval,
    /// A signed integer of this many bits, fewer than 32.
    Narrow(u8),
    Unsigned,
    /// Sixteen bytes, lowest first.
    Int128 {
        is_signed: bool,
    },
    Decimal {
        precision: u32,
        scale: u32,
    },
    Date,
    Time {
        unit: Unit,
    },
    Timestamp {
        unit: Unit,
        utc: bool,
    },
    /// A timestamp in nanoseconds whose extremes are the infinities. In coarser units they always are, but
    /// in nanoseconds they are otherwise moments of the years 1677 and 2262.
    NanosOrInfinity {
        utc: bool,
    },
    /// A span of time, as a count of its unit.
    Duration {
        unit: Unit,
    },
    /// Compact JSON text, which a nested value holds as it is and not as a string.
    Json,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LeafType {
    pub physical: Physical,
    pub logical: Logical,
}

impl LeafType {
    pub const TEXT: Self = Self::new(Physical::Bytes, Logical::Text);
    pub const INT96: Self = Self::new(Physical::Int96, Logical::Plain);

    pub const fn new(physical: Physical, logical: Logical) -> Self {
        Self { physical, logical }
    }

    /// A decimal in the fewest bytes that hold `precision` digits.
    pub fn decimal(precision: u8, scale: u8) -> Self {
        let largest = 10_u128.pow(u32::from(precision).min(38)) - 1;
        let width = (129 - largest.leading_zeros()).div_ceil(8) as usize;
        let (precision, scale) = (precision.into(), scale.into());
        Self::new(Physical::Fixed(width), Logical::Decimal { precision, scale })
    }

    pub fn timestamp(unit: Unit, utc: bool) -> Self {
        Self::new(Physical::Int64, Logical::Timestamp { unit, utc })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Repetition {
    Required,
    Optional,
    Repeated,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum GroupKind {
    Struct,
    List,
    Map,
    /// A struct in which one field at most is not null.
    Union,
    /// The stored parts of a Parquet VARIANT. A reader yields a leaf of [`Logical::Json`] in its place.
    Variant,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum NodeKind {
    Leaf(LeafType),
    Group(GroupKind, Vec<Node>),
}

/// A column of a table, or a part of one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Node {
    pub name: String,
    pub repetition: Repetition,
    pub kind: NodeKind,
}

impl Node {
    pub fn new(name: impl Into<String>, repetition: Repetition, kind: NodeKind) -> Self {
        Self { name: name.into(), repetition, kind }
    }

    /// Whether the `repeated` group of this list is a mere wrapper around its one field. Early writers
    /// had no wrapper, and marked that by the group's name.
    pub fn wraps_items_in(&self, repeated: &Node) -> bool {
        let is_item = repeated.name == "array" || repeated.name == format!("{}_tuple", self.name);
        matches!(&repeated.kind, NodeKind::Group(_, fields) if fields.len() == 1 && fields[0].repetition != Repetition::Repeated)
            && !is_item
    }

    pub fn leaf_count(&self) -> usize {
        match &self.kind {
            NodeKind::Leaf(_) => 1,
            NodeKind::Group(_, children) => children.iter().map(Self::leaf_count).sum(),
        }
    }

    /// The type of a column that holds one value a row.
    pub fn flat_type(&self) -> Option<LeafType> {
        match self.kind {
            NodeKind::Leaf(leaf) if self.repetition != Repetition::Repeated => Some(leaf),
            _ => None,
        }
    }
}

/// How many optional or repeated nodes, and how many repeated ones, lead to a node.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Depth {
    pub def: u8,
    pub rep: u8,
}

impl Depth {
    pub fn below(self, repetition: Repetition) -> Self {
        Self {
            def: self.def + u8::from(repetition != Repetition::Required),
            rep: self.rep + u8::from(repetition == Repetition::Repeated),
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Leaf {
    pub path: Vec<String>,
    pub kind: LeafType,
    pub depth: Depth,
}

/// The leaves of `schema`, in order.
pub(crate) fn leaves(schema: &[Node]) -> Vec<Leaf> {
    fn walk(nodes: &[Node], above: Depth, path: &mut Vec<String>, out: &mut Vec<Leaf>) {
        for node in nodes {
            let depth = above.below(node.repetition);
            path.push(node.name.clone());
            match &node.kind {
                NodeKind::Leaf(kind) => out.push(Leaf { path: path.clone(), kind: *kind, depth }),
                NodeKind::Group(_, children) => walk(children, depth, path, out),
            }
            path.pop();
        }
    }
    let mut out = Vec::new();
    walk(schema, Depth::default(), &mut Vec::new(), &mut out);
    out
}

/// Byte strings, end to end in one buffer.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Strings {
    pub data: Vec<u8>,
    pub ends: Vec<usize>,
}

impl Strings {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn clear(&mut self) {
        self.data.clear();
        self.ends.clear();
    }

    #[inline]
    pub fn push(&mut self, bytes: &[u8]) {
        self.data.extend_from_slice(bytes);
        self.ends.push(self.data.len());
    }

    /// Pushes `source[range]`.
    #[inline(always)]
    pub fn push_from(&mut self, source: &[u8], range: Range<usize>) {
        append_from(&mut self.data, source, range);
        self.ends.push(self.data.len());
    }

    #[inline]
    pub fn range(&self, index: usize) -> Range<usize> {
        index.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[index]
    }

    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        &self.data[self.range(index)]
    }

    #[inline]
    pub fn ranges(&self, indices: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let mut start = indices.start.checked_sub(1).map_or(0, |before| self.ends[before]);
        let ends = self.ends[indices].iter();
        ends.map(move |&end| std::mem::replace(&mut start, end)..end)
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.ranges(0..self.len()).map(|range| &self.data[range])
    }
}

/// Appends `source[range]`. Most cells are short, and copying a fixed 64 bytes and cutting back
/// costs less than a `memcpy` that branches on the length.
#[inline(always)]
pub(crate) fn append_from(out: &mut Vec<u8>, source: &[u8], range: Range<usize>) {
    let end = out.len() + range.len();
    match source[range.start..].first_chunk::<64>() {
        Some(block) if range.len() <= block.len() => {
            out.extend_from_slice(block);
            out.truncate(end);
        }
        _ => out.extend_from_slice(&source[range]),
    }
}

/// The values of one leaf that are not null. The physical type says which half is in use.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Values {
    /// Booleans, sign-extended integers, and the bits of floats.
    pub words: Vec<u64>,
    pub strings: Strings,
}

impl Values {
    pub fn len(&self) -> usize {
        self.words.len() + self.strings.len()
    }

    pub fn clear(&mut self) {
        self.words.clear();
        self.strings.clear();
    }

    /// Pushes the entries of `dictionary` at `indices`.
    pub fn extend_picked(&mut self, dictionary: &Self, indices: &[u32]) {
        let indices = indices.iter().map(|&index| index as usize);
        if dictionary.words.is_empty() {
            indices.for_each(|at| self.strings.push(dictionary.strings.get(at)));
        } else {
            self.words.extend(indices.map(|at| dictionary.words[at]));
        }
    }

    /// Pushes the low `width` bytes of a decimal, most significant first.
    pub fn push_decimal(&mut self, unscaled: i128, width: usize) {
        self.strings.push(&unscaled.to_be_bytes()[16 - width..]);
    }

    /// Pushes an INT96 timestamp: nanoseconds into the day, then the Julian day.
    pub fn push_int96(&mut self, nanos: i128) {
        const DAY: i128 = 86_400_000_000_000;
        let day = nanos.div_euclid(DAY) as i64 + JULIAN_DAY_OF_1970;
        let packed = i128::from(day) << 64 | nanos.rem_euclid(DAY);
        self.strings.push(&packed.to_le_bytes()[..12]);
    }
}

pub(crate) const JULIAN_DAY_OF_1970: i64 = 2_440_588;

/// Some rows of one leaf.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Column {
    /// Empty if every entry has a value.
    pub def: Vec<u8>,
    /// Empty if nothing above the leaf repeats.
    pub rep: Vec<u8>,
    pub values: Values,
}

impl Column {
    pub fn clear(&mut self) {
        self.def.clear();
        self.rep.clear();
        self.values.clear();
    }

    /// Both columns must spell out their definition levels.
    pub fn append(&mut self, other: &Self) {
        self.def.extend(&other.def);
        self.rep.extend(&other.rep);
        self.values.words.extend(&other.values.words);
        other.values.strings.iter().for_each(|bytes| self.values.strings.push(bytes));
    }

    /// Roughly the memory that it fills.
    pub fn weight(&self) -> usize {
        self.def.len() + 8 * self.values.len() + self.values.strings.data.len()
    }

    pub fn entries(&self) -> usize {
        self.def.len().max(self.values.len())
    }
}
