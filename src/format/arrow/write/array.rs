//! Turns definition and repetition levels into Arrow's validity bitmaps and list offsets.
//!
//! An array has a slot for each row, or, inside a list, for each item of the nearest list above it. A null
//! struct still has a slot in each of its fields, and a null or empty list has none in its items.

use arrow_ipc::FieldNode;

use super::buffers::{Bitmap, Filled, Finished, LeafBuffers, Offsets, Problem};
use super::types::Storage;
use crate::model::{Column, Depth, Field, FieldKind, GroupKind, LeafBatch, Repetition, members};

const MISMATCH: Problem = "is damaged: its parts disagree on the shape of a row";

pub(super) struct Array {
    /// An entry starts a slot if it is defined at least, and repeats at most, this deep.
    slot: Depth,
    /// A slot is null where the definition level is lower than this.
    present_at: u8,
    nulls_are: Nulls,
    keeps_bytes: bool,
    len: usize,
    nulls: usize,
    validity: Bitmap,
    form: Form,
}

#[derive(Clone, Copy, PartialEq)]
enum Nulls {
    Allowed,
    /// The field is required, so a slot has no value only where a struct above it is null.
    Hidden,
    /// Parquet lets the key of a map be null, and Arrow does not.
    Refused,
}

enum Form {
    Leaf(LeafBuffers),
    Struct(Vec<Array>),
    /// A map is a list of structs.
    List(Offsets, Box<Array>),
}

impl Array {
    /// `schema` has the [standard nesting](crate::model::standard_nesting).
    pub fn columns(schema: &[Field], keeps_bytes: bool) -> Vec<Self> {
        schema.iter().map(|field| Self::new(field, Depth::default(), Depth::default(), keeps_bytes)).collect()
    }

    fn new(field: &Field, above: Depth, slot: Depth, keeps_bytes: bool) -> Self {
        let depth = above.below(field.repetition);
        let item = depth.below(Repetition::Repeated);
        let form = match &field.kind {
            FieldKind::Leaf(leaf) => Form::Leaf(LeafBuffers::new(Storage::of(*leaf), keeps_bytes)),
            FieldKind::Group(GroupKind::List, repeated) => {
                Form::List(Offsets::new(), Self::new(&members(repeated)[0], item, item, keeps_bytes).into())
            }
            FieldKind::Group(GroupKind::Map, repeated) => {
                let mut entries = Self::new(&repeated[0], depth, item, keeps_bytes);
                if let Form::Struct(pair) = &mut entries.form {
                    pair[0].nulls_are = Nulls::Refused;
                }
                Form::List(Offsets::new(), entries.into())
            }
            FieldKind::Group(GroupKind::Struct | GroupKind::Union | GroupKind::Variant, fields) => {
                Form::Struct(fields.iter().map(|field| Self::new(field, depth, slot, keeps_bytes)).collect())
            }
        };
        let nulls_are = if field.repetition == Repetition::Optional { Nulls::Allowed } else { Nulls::Hidden };
        let validity = Bitmap::default();
        Self { slot, present_at: depth.def, nulls_are, keeps_bytes, len: 0, nulls: 0, validity, form }
    }

    /// Takes its own leaves from the front of `leaves`. They have to bring it to `len` slots.
    pub fn push(&mut self, leaves: &mut &mut [LeafBatch], len: usize) -> Result<(), Problem> {
        // Any leaf below an array tells its shape.
        let first = leaves.first().ok_or(MISMATCH)?;
        let entries = first.column.def.len().max(first.values());
        let mut flags = Vec::new();
        let slots = self.slots(&first.column, entries, &mut flags);
        self.push_validity(slots)?;
        if self.len != len {
            return Err(MISMATCH);
        }
        match &mut self.form {
            Form::Leaf(buffers) => {
                let leaf = leaves.split_off_first_mut().filter(|leaf| leaf.values() == slots.count());
                buffers.push(leaf.ok_or(MISMATCH)?, slots)
            }
            Form::Struct(fields) => fields.iter_mut().try_for_each(|field| field.push(leaves, len)),
            Form::List(offsets, items) => {
                let (mut ends, mut end) = (Vec::with_capacity(slots.len()), offsets.last);
                for level in levels(&first.column, entries) {
                    end += usize::from(starts_slot(level, items.slot));
                    if starts_slot(level, self.slot) {
                        ends.push(end);
                    } else if let Some(last) = ends.last_mut() {
                        *last = end;
                    }
                }
                offsets.advance(ends.last().map_or(0, |last| last - offsets.last))?;
                if self.keeps_bytes {
                    offsets.extend(ends.into_iter());
                }
                items.push(leaves, offsets.last)
            }
        }
    }

    fn slots<'a>(&self, column: &Column, entries: usize, flags: &'a mut Vec<bool>) -> Filled<'a> {
        if column.rep.is_empty()
            && column.def.iter().fold(u8::MAX, |least, &def| least.min(def)) >= self.present_at
        {
            return Filled::All(entries);
        }
        let starts = levels(column, entries).filter(|&level| starts_slot(level, self.slot));
        flags.extend(starts.map(|level| level.def >= self.present_at));
        if flags.contains(&false) { Filled::Some(flags) } else { Filled::All(flags.len()) }
    }

    fn push_validity(&mut self, slots: Filled) -> Result<(), Problem> {
        self.len += slots.len();
        match (self.nulls_are, slots) {
            (Nulls::Refused, Filled::Some(_)) => {
                return Err("is a map with a null key, which Arrow cannot hold");
            }
            (Nulls::Allowed, Filled::All(count)) if self.keeps_bytes => self.validity.extend_ones(count),
            (Nulls::Allowed, Filled::Some(flags)) => {
                self.nulls += flags.len() - slots.count();
                if self.keeps_bytes {
                    self.validity.extend(flags.iter().copied());
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Makes room for `factor` times what its leaves hold.
    pub fn reserve(&mut self, factor: usize) {
        match &mut self.form {
            Form::Leaf(buffers) => buffers.reserve(factor),
            Form::Struct(fields) => fields.iter_mut().for_each(|field| field.reserve(factor)),
            Form::List(_, items) => items.reserve(factor),
        }
    }

    /// Nearly the bytes of its buffers.
    pub fn size(&self) -> usize {
        let mut size = self.len / 8;
        match &self.form {
            Form::Leaf(buffers) => buffers.finish(self.len, |buffer| size += buffer.len),
            Form::Struct(fields) => size += fields.iter().map(Self::size).sum::<usize>(),
            Form::List(_, items) => size += 4 * self.len + items.size(),
        }
        size
    }

    /// Adds its nodes and its buffers, in the order in which a record batch lists them.
    pub fn describe<'a>(&'a self, nodes: &mut Vec<FieldNode>, buffers: &mut Vec<Finished<'a>>) {
        nodes.push(FieldNode::new(self.len as i64, self.nulls as i64));
        buffers.push(match self.nulls {
            0 => Finished { len: 0, bytes: &[] },
            _ => self.validity.finished(self.len),
        });
        match &self.form {
            Form::Leaf(leaf) => leaf.finish(self.len, |buffer| buffers.push(buffer)),
            Form::Struct(fields) => fields.iter().for_each(|field| field.describe(nodes, buffers)),
            Form::List(offsets, items) => {
                buffers.push(offsets.finished(self.len));
                items.describe(nodes, buffers);
            }
        }
    }
}

fn levels(column: &Column, entries: usize) -> impl Iterator<Item = Depth> {
    (0..entries).map(|at| Depth {
        def: column.def.get(at).copied().unwrap_or(u8::MAX),
        rep: column.rep.get(at).copied().unwrap_or(0),
    })
}

fn starts_slot(level: Depth, slot: Depth) -> bool {
    level.def >= slot.def && level.rep <= slot.rep
}
