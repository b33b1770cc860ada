//! Takes arrays apart into leaves with definition and repetition levels.
//!
//! Each array is given a list of [`Run`]s: stretches of its own slots, and stretches where something above it
//! is null or empty. From those it makes the runs of its children, and a leaf writes them out.

use std::ops::Range;

use super::array::Array;
use super::budget::Budget;
use super::dictionaries::{Dictionaries, Dictionary};
use super::schema::{Form, Items, Node};
use super::values::Int;
use crate::error::Result;
use crate::format::arrow::damaged;
use crate::model::{Column, Depth, LeafBatch, Repetition};

/// About what a slot takes on its way through one array.
const SLOT_BYTES: u64 = 16;

#[derive(Clone, Copy)]
struct Run {
    content: Content,
    /// Never zero.
    len: u64,
    /// The repetition level of the first entry, and that of the others.
    first_rep: u8,
    rep: u8,
}

#[derive(Clone, Copy)]
enum Content {
    Slots { start: u64 },
    Absent { def: u8 },
}

impl Run {
    fn slots(self) -> Option<Range<u64>> {
        match self.content {
            Content::Slots { start } => Some(start..start + self.len),
            Content::Absent { .. } => None,
        }
    }

    /// Its `len` entries from `at` on, with other content.
    fn part(self, at: usize, len: usize, content: Content) -> Self {
        Self {
            content,
            len: len as u64,
            first_rep: if at == 0 { self.first_rep } else { self.rep },
            rep: self.rep,
        }
    }

    /// Its entry `at`, which stands for the slot `start` of another array.
    fn moved(self, at: usize, start: u64) -> Self {
        self.part(at, 1, Content::Slots { start })
    }
}

/// Where an array stands in the model's schema.
#[derive(Clone, Copy)]
struct Place {
    depth: Depth,
    is_optional: bool,
}

impl Place {
    fn optional_below(above: Depth) -> Self {
        Self { depth: above.below(Repetition::Optional), is_optional: true }
    }

    fn null(self) -> Result<Content> {
        if self.is_optional {
            Ok(Content::Absent { def: self.depth.def - 1 })
        } else {
            Err(damaged("the key of a map is null"))
        }
    }
}

pub(super) struct Shredder<'a> {
    pub dictionaries: &'a mut Dictionaries,
    pub budget: &'a mut Budget,
}

impl Shredder<'_> {
    /// Appends some rows of a column to its `leaves`.
    pub fn column(
        &mut self,
        node: &Node,
        array: &mut Array,
        rows: Range<u64>,
        leaves: &mut [LeafBatch],
    ) -> Result<()> {
        let run = Run {
            content: Content::Slots { start: rows.start },
            len: rows.end - rows.start,
            first_rep: 0,
            rep: 0,
        };
        self.read(node, array, Place::optional_below(Depth::default()), &[run], leaves)
    }

    fn read(
        &mut self,
        node: &Node,
        array: &mut Array,
        place: Place,
        runs: &[Run],
        leaves: &mut [LeafBatch],
    ) -> Result<()> {
        let runs = &self.split_at_nulls(array, place, runs)?;
        let Array { buffers, children, .. } = array;
        match &node.form {
            Form::Null => {
                let nulls = each_run(runs, |run, _, out| {
                    out.push(Run { content: place.null()?, ..run });
                    Ok(())
                })?;
                put_levels(&nulls, place.depth, &mut leaves[0].column);
            }
            Form::Primitive(primitive) => {
                let column = &mut leaves[0].column;
                put_levels(runs, place.depth, column);
                for slots in runs.iter().filter_map(|run| run.slots()) {
                    primitive.read(buffers, slots, &mut column.values, self.budget)?;
                }
            }
            Form::Struct => {
                let mut leaves = leaves;
                for (node, child) in node.children.iter().zip(children) {
                    self.read(
                        node,
                        child,
                        Place::optional_below(place.depth),
                        runs,
                        own_leaves(node, &mut leaves),
                    )?;
                }
            }
            Form::List(items) => {
                let (runs, above) =
                    (item_runs(*items, array, place, runs)?, place.depth.below(Repetition::Repeated));
                self.read(
                    &node.children[0],
                    &mut array.children[0],
                    Place::optional_below(above),
                    &runs,
                    leaves,
                )?;
            }
            Form::Map => {
                let runs = item_runs(Items::Offsets(Int::I32), array, place, runs)?;
                let key = Place { depth: place.depth.below(Repetition::Repeated), is_optional: false };
                let (entries, mut leaves) = (&mut array.children[0], leaves);
                let runs = self.split_at_nulls(entries, key, &runs)?;
                let pair = node.children[0].children.iter().zip(&mut entries.children);
                for ((node, child), place) in pair.zip([key, Place::optional_below(key.depth)]) {
                    self.read(node, child, place, &runs, own_leaves(node, &mut leaves))?;
                }
            }
            Form::Union { type_ids, is_dense } => {
                self.read_union(node, type_ids, *is_dense, array, place, runs, leaves)?
            }
            Form::RunEnd(int) => {
                let runs = value_runs(*int, &mut children[0], runs)?;
                self.read(&node.children[1], &mut children[1], place, &runs, leaves)?;
            }
            Form::Dictionary { id, index } => {
                let indices = each_run(runs, |run, slots, out| {
                    let indices = index.all(&mut buffers[0], slots)?;
                    out.extend(indices.into_iter().enumerate().map(|(at, index)| run.moved(at, index)));
                    Ok(())
                })?;
                let mut dictionary = self.dictionaries.take(*id);
                let result = self.read_dictionary(&node.children[0], &mut dictionary, place, indices, leaves);
                self.dictionaries.put_back(*id, dictionary);
                result?;
            }
        }
        Ok(())
    }

    /// Checks that `array` has the slots and the budget room for them, and makes those that are null absent.
    fn split_at_nulls(&mut self, array: &mut Array, place: Place, runs: &[Run]) -> Result<Vec<Run>> {
        let is_inside = |run: &Run| match run.content {
            Content::Slots { start } => start.saturating_add(run.len) <= array.len,
            Content::Absent { .. } => true,
        };
        if !runs.iter().all(is_inside) {
            return Err(damaged("an offset lies outside its array"));
        }
        let slots = runs.iter().map(|run| run.len).fold(0, u64::saturating_add);
        self.budget.charge(slots.saturating_mul(SLOT_BYTES))?;
        let Some(validity) = &mut array.validity else {
            return Ok(runs.to_vec());
        };
        each_run(runs, |run, slots, out| {
            let (start, mut at) = (slots.start, 0);
            for alike in validity.bits(slots)?.collect::<Vec<_>>().chunk_by(|a, b| a == b) {
                let content =
                    if alike[0] { Content::Slots { start: start + at as u64 } } else { place.null()? };
                out.push(run.part(at, alike.len(), content));
                at += alike.len();
            }
            Ok(())
        })
    }

    #[expect(clippy::too_many_arguments, reason = "those of `read`, and the parameters of the type")]
    fn read_union(
        &mut self,
        node: &Node,
        type_ids: &[i32],
        is_dense: bool,
        array: &mut Array,
        place: Place,
        runs: &[Run],
        mut leaves: &mut [LeafBatch],
    ) -> Result<()> {
        let Array { buffers, children, .. } = array;
        for ((node, child), &type_id) in node.children.iter().zip(children).zip(type_ids) {
            let chosen = each_run(runs, |run, slots, out| {
                let offsets = if is_dense {
                    Int::I32.all(&mut buffers[1], slots.clone())?
                } else {
                    slots.clone().collect()
                };
                for (at, (&id, offset)) in buffers[0].slots(slots, 1)?.iter().zip(offsets).enumerate() {
                    out.push(match i32::from(id) {
                        id if id == type_id => run.moved(at, offset),
                        id if type_ids.contains(&id) => {
                            run.part(at, 1, Content::Absent { def: place.depth.def })
                        }
                        _ => return Err(damaged("a union has a value of none of its types")),
                    });
                }
                Ok(())
            })?;
            self.read(
                node,
                child,
                Place::optional_below(place.depth),
                &chosen,
                own_leaves(node, &mut leaves),
            )?;
        }
        Ok(())
    }

    /// The slots of `runs` are single indices. Those that follow each other in one part are read together.
    fn read_dictionary(
        &mut self,
        node: &Node,
        dictionary: &mut Dictionary,
        place: Place,
        mut runs: Vec<Run>,
        leaves: &mut [LeafBatch],
    ) -> Result<()> {
        let mut stretches: Vec<(usize, usize)> = Vec::new();
        for (at, run) in runs.iter_mut().enumerate() {
            if let Content::Slots { start } = &mut run.content {
                let (part, slot) = dictionary.find(*start)?;
                *start = slot;
                if stretches.last().is_none_or(|&(last, _)| last != part) {
                    stretches.push((part, if stretches.is_empty() { 0 } else { at }));
                }
            }
        }
        // A column of nulls alone need not have a dictionary.
        if stretches.is_empty() {
            return self.read(node, &mut Array::empty(node), place, &runs, leaves);
        }
        let ends = stretches.iter().skip(1).map(|&(_, start)| start).chain([runs.len()]);
        for (&(part, start), end) in stretches.iter().zip(ends) {
            let values = self.dictionaries.values(dictionary, part, node)?;
            self.read(node, values, place, &runs[start..end], leaves)?;
        }
        Ok(())
    }
}

fn own_leaves<'a>(node: &Node, leaves: &mut &'a mut [LeafBatch]) -> &'a mut [LeafBatch] {
    leaves.split_off_mut(..node.leaves).unwrap_or_default()
}

/// Keeps the runs that are absent, and lets `replace` push others for those of slots.
fn each_run(
    runs: &[Run],
    mut replace: impl FnMut(Run, Range<u64>, &mut Vec<Run>) -> Result<()>,
) -> Result<Vec<Run>> {
    let mut out = Vec::new();
    for &run in runs {
        match run.slots() {
            Some(slots) => replace(run, slots, &mut out)?,
            None => out.push(run),
        }
    }
    Ok(out)
}

/// The runs of the items of a list.
fn item_runs(items: Items, list: &mut Array, place: Place, runs: &[Run]) -> Result<Vec<Run>> {
    each_run(runs, |run, slots, out| {
        let mut push = |at: usize, start: u64, len: u64| {
            out.push(match len {
                0 => run.part(at, 1, Content::Absent { def: place.depth.def }),
                _ => Run { len, rep: place.depth.rep + 1, ..run.moved(at, start) },
            });
        };
        // Offsets that go backwards or are negative come out too large for the items, and are refused there.
        match items {
            Items::Offsets(int) => {
                let offsets = int.all(&mut list.buffers[0], slots.start..slots.end + 1)?;
                offsets
                    .windows(2)
                    .enumerate()
                    .for_each(|(at, pair)| push(at, pair[0], pair[1].wrapping_sub(pair[0])));
            }
            Items::OffsetsAndSizes(int) => {
                let (starts, sizes) =
                    (int.all(&mut list.buffers[0], slots.clone())?, int.all(&mut list.buffers[1], slots)?);
                starts.into_iter().zip(sizes).enumerate().for_each(|(at, (start, len))| push(at, start, len));
            }
            Items::Fixed(len) => {
                slots.enumerate().for_each(|(at, slot)| push(at, slot.saturating_mul(len), len))
            }
        }
        Ok(())
    })
}

/// The runs of the values of a run-end encoded array.
fn value_runs(int: Int, ends: &mut Array, runs: &[Run]) -> Result<Vec<Run>> {
    each_run(runs, |run, slots, out| {
        let (mut low, mut high) = (0, ends.len);
        while low < high {
            let middle = low.midpoint(high);
            if int.all(&mut ends.buffers[0], middle..middle + 1)?[0] <= slots.start {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        // No run is empty, so there are no more of them than slots.
        let near = int.all(&mut ends.buffers[0], low..ends.len.min(low + run.len))?;
        if !near.is_sorted_by(|a, b| (*a as i64) < (*b as i64))
            || near.last().is_none_or(|&last| (last as i64) < slots.end as i64)
        {
            return Err(damaged("the runs of a column do not cover its rows"));
        }
        let found = slots.map(|slot| low + near.partition_point(|&end| end <= slot) as u64);
        out.extend(found.enumerate().map(|(at, value)| run.moved(at, value)));
        Ok(())
    })
}

fn put_levels(runs: &[Run], depth: Depth, column: &mut Column) {
    for run in runs {
        let def = match run.content {
            Content::Slots { .. } => depth.def,
            Content::Absent { def } => def,
        };
        column.def.resize(column.def.len() + run.len as usize, def);
        if depth.rep > 0 {
            column.rep.push(run.first_rep);
            column.rep.resize(column.def.len(), run.rep);
        }
    }
}
