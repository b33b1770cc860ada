//! Reads a column and its children into leaves with definition and repetition levels.
//!
//! ORC stores nothing for a child whose parent is null. In terms of levels, a column has a place in
//! its streams for each entry whose definition level is that of its parent.

use std::borrow::Cow;

use super::schema::{Form, OrcField};
use super::stream::{Runs, total};
use super::stripe::{StreamKind, StripeFooter};
use super::values::ValueReader;
use super::{damaged, runs, unfit};
use crate::error::Result;
use crate::model::{Depth, GroupKind, LeafBatch, LeafType, Repetition};

const NULL_KEY: &str = "has a map with a null key";

pub(super) struct ColumnReader {
    /// One for each value and zero for each null. A column without nulls may have none.
    present: Option<Runs<u8>>,
    repetition: Repetition,
    depth: Depth,
    body: Body,
}

enum Body {
    Leaf(Box<ValueReader>),
    Struct(Vec<ColumnReader>),
    Union {
        tags: Runs<u8>,
        variants: Vec<ColumnReader>,
    },
    /// A list or a map.
    Collection {
        lengths: Runs<u64>,
        fields: Vec<ColumnReader>,
    },
}

/// The entries that every leaf below a column will have at least.
#[derive(Clone, Copy)]
pub(super) struct Levels<'a> {
    pub def: &'a [u8],
    /// Empty if nothing above repeats.
    pub rep: &'a [u8],
}

/// The leaves of a batch, which are filled in order.
pub(super) struct Output<'a> {
    pub batch: &'a mut [LeafBatch],
    pub kinds: &'a [LeafType],
    pub next_leaf: usize,
}

/// The memory that the rows being loaded will fill when they are read.
pub(super) struct Cost {
    pub bytes: usize,
    /// Loading stops once `bytes` is over this.
    pub budget: usize,
}

impl Cost {
    pub fn is_over(&self) -> bool {
        self.bytes > self.budget
    }

    fn add(&mut self, bytes: usize) {
        self.bytes = self.bytes.saturating_add(bytes);
    }
}

fn count_of(items: &[u8], wanted: u8) -> usize {
    items.iter().filter(|&&item| item == wanted).count()
}

impl ColumnReader {
    /// About the memory that one takes besides its buffers.
    pub const WEIGHT: usize = size_of::<Self>() + size_of::<ValueReader>();

    pub fn new(field: &OrcField, above: Depth, stripe: &StripeFooter) -> Result<Self> {
        let streams = stripe.streams(field.column)?;
        let depth = above.below(field.repetition);
        let readers = |fields: &[OrcField], depth| -> Result<Vec<Self>> {
            fields.iter().map(|field| Self::new(field, depth, stripe)).collect()
        };
        let body = match &field.form {
            Form::Primitive(primitive) => Body::Leaf(ValueReader::new(*primitive, &streams)?.into()),
            Form::Group(GroupKind::Struct | GroupKind::Variant, fields) => {
                Body::Struct(readers(fields, depth)?)
            }
            Form::Group(GroupKind::Union, fields) => Body::Union {
                tags: Runs::new(streams.open(StreamKind::Data), runs::bytes),
                variants: readers(fields, depth)?,
            },
            Form::Group(GroupKind::List | GroupKind::Map, fields) => Body::Collection {
                lengths: streams.unsigned(StreamKind::Length),
                fields: readers(fields, depth.below(Repetition::Repeated))?,
            },
        };
        Ok(Self { present: streams.present(), repetition: field.repetition, depth, body })
    }

    /// Loads all that the streams have for the next `places`, which lie among up to `entries` levels.
    pub fn load(&mut self, places: usize, entries: usize, cost: &mut Cost) -> Result<()> {
        cost.add(entries.saturating_mul(2));
        if cost.is_over() {
            return Ok(());
        }
        let count = match &mut self.present {
            Some(present) => count_of(present.load(places)?, 1),
            None => places,
        };
        match &mut self.body {
            Body::Leaf(values) => cost.add(values.load(count, cost.budget)?),
            Body::Struct(fields) => {
                for field in fields {
                    field.load(count, entries, cost)?;
                }
            }
            Body::Union { tags, variants } => {
                let tags = tags.load(count)?;
                if tags.iter().any(|&tag| usize::from(tag) >= variants.len()) {
                    return Err(damaged("a union has a value of none of its types"));
                }
                for (variant, tag) in variants.iter_mut().zip(0..=u8::MAX) {
                    variant.load(count_of(tags, tag), entries, cost)?;
                }
            }
            Body::Collection { lengths, fields } => {
                let items = total(lengths.load(count)?);
                for field in fields {
                    field.load(items, entries.saturating_add(items), cost)?;
                }
            }
        }
        Ok(())
    }

    /// Reads what has been loaded for the levels of its parent.
    pub fn read(&mut self, above: Levels, out: &mut Output) -> Result<()> {
        let def = match self.repetition {
            Repetition::Required => {
                let places = count_of(above.def, self.depth.def);
                if self.present.as_mut().is_some_and(|present| present.take(places).contains(&0)) {
                    return Err(unfit(NULL_KEY));
                }
                Cow::Borrowed(above.def)
            }
            Repetition::Optional | Repetition::Repeated => Cow::Owned(self.raised(above.def)),
        };
        self.read_body(Levels { def: &def, ..above }, out)
    }

    /// The definition levels of the parent, with one added where this column is not null.
    fn raised(&mut self, above: &[u8]) -> Vec<u8> {
        let parent = self.depth.def - 1;
        let Some(present) = &mut self.present else {
            return above.iter().map(|&def| def + u8::from(def == parent)).collect();
        };
        let present = present.take(count_of(above, parent));
        if present.len() == above.len() {
            return present.iter().map(|&bit| parent + bit).collect();
        }
        let mut bits = present.iter().copied();
        above.iter().map(|&def| if def == parent { def + bits.next().unwrap_or(0) } else { def }).collect()
    }

    fn read_body(&mut self, levels: Levels, out: &mut Output) -> Result<()> {
        let count = count_of(levels.def, self.depth.def);
        match &mut self.body {
            Body::Leaf(values) => {
                let leaf = out.next_leaf;
                out.next_leaf += 1;
                let column = &mut out.batch[leaf].column;
                column.def.extend_from_slice(levels.def);
                column.rep.extend_from_slice(levels.rep);
                values.read(count, out.kinds[leaf], &mut column.values)
            }
            Body::Struct(fields) => fields.iter_mut().try_for_each(|field| field.read(levels, out)),
            Body::Union { tags, variants } => {
                read_union(tags.take(count), variants, self.depth, self.repetition, levels, out)
            }
            Body::Collection { lengths, fields } => {
                let (def, rep) = item_levels(lengths.take(count), self.depth, levels);
                fields.iter_mut().try_for_each(|field| field.read(Levels { def: &def, rep: &rep }, out))
            }
        }
    }
}

/// Gives each item of each collection an entry. `depth` is that of the collection.
fn item_levels(lengths: &[u64], depth: Depth, levels: Levels) -> (Vec<u8>, Vec<u8>) {
    let item = depth.below(Repetition::Repeated);
    let most = levels.def.len() + total(lengths);
    let (mut def, mut rep) = (Vec::with_capacity(most), Vec::with_capacity(most));
    let mut lengths = lengths.iter();
    for (at, &level) in levels.def.iter().enumerate() {
        let length = if level == depth.def { lengths.next().map_or(0, |&length| length as usize) } else { 0 };
        let end = def.len() + length.max(1);
        def.resize(end, if length == 0 { level } else { item.def });
        rep.push(levels.rep.get(at).copied().unwrap_or(0));
        rep.resize(end, item.rep);
    }
    (def, rep)
}

/// Reads a union as a struct in which one field has a value. If that value is null, so is the union.
fn read_union(
    tags: &[u8],
    variants: &mut [ColumnReader],
    depth: Depth,
    repetition: Repetition,
    levels: Levels,
    out: &mut Output,
) -> Result<()> {
    let mut def = levels.def.to_vec();
    let mut chosen = vec![Vec::new(); variants.len()];
    let places = (0..def.len()).filter(|&at| levels.def[at] == depth.def);
    for (at, &tag) in places.zip(tags) {
        let present = &mut variants[usize::from(tag)].present;
        if present.as_mut().is_none_or(|present| present.take(1) == [1]) {
            chosen[usize::from(tag)].push(at);
        } else if repetition == Repetition::Required {
            return Err(unfit(NULL_KEY));
        } else {
            def[at] -= 1;
        }
    }
    for (variant, chosen) in variants.iter_mut().zip(chosen) {
        let mut def = def.clone();
        chosen.into_iter().for_each(|at| def[at] += 1);
        variant.read_body(Levels { def: &def, ..levels }, out)?;
    }
    Ok(())
}
