//! Takes Arrow arrays apart into leaves with definition and repetition levels.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::DataType;

use super::nanos::Withheld;
use crate::error::{Fault, Result};
use crate::format::column::{
    Depth, GroupKind, LeafType, Logical, Node, NodeKind, Physical, Repetition, Values,
};
use crate::format::table::{Batch, LeafBatch};

/// One entry of every leaf below a node.
#[derive(Clone, Copy)]
struct Slot {
    /// Its place in the node's array, unless a null or an empty list above it ended it.
    at: Option<usize>,
    def: u8,
    rep: u8,
}

struct Shredder<'a> {
    batch: &'a mut Batch,
    withheld: &'a mut Withheld,
    next_leaf: usize,
    finer: Vec<usize>,
    column: &'a str,
}

/// Fills the empty `batch`. Returns the leaves whose timestamps lost digits below their unit.
pub(super) fn shred(
    schema: &[Node],
    rows: &RecordBatch,
    withheld: &mut Withheld,
    batch: &mut Batch,
) -> Result<Vec<usize>> {
    let slots: Vec<Slot> = (0..rows.num_rows()).map(|at| Slot { at: Some(at), def: 0, rep: 0 }).collect();
    let mut shredder = Shredder { batch, withheld, next_leaf: 0, finer: Vec::new(), column: "" };
    for (node, array) in schema.iter().zip(rows.columns()) {
        shredder.column = &node.name;
        shredder.node(node, array, &slots, Depth::default())?;
    }
    Ok(shredder.finer)
}

/// Ends the slots that `is_present` refuses, and raises the others to `def`.
fn narrowed(slots: &[Slot], def: u8, is_present: impl Fn(usize) -> bool) -> Vec<Slot> {
    let narrow = |slot: &Slot| match slot.at {
        Some(at) if is_present(at) => Slot { def, ..*slot },
        _ => Slot { at: None, ..*slot },
    };
    slots.iter().map(narrow).collect()
}

/// A slot for each item of each list. `depth` is that of the repeated node.
fn items(slots: &[Slot], offsets: &[i32], depth: Depth) -> Vec<Slot> {
    let mut items = Vec::new();
    for slot in slots {
        let range = slot.at.map_or(0..0, |at| offsets[at] as usize..offsets[at + 1] as usize);
        if range.is_empty() {
            items.push(Slot { at: None, ..*slot });
        }
        let rep = |at: usize| if at == range.start { slot.rep } else { depth.rep };
        items.extend(range.clone().map(|at| Slot { at: Some(at), def: depth.def, rep: rep(at) }));
    }
    items
}

impl Shredder<'_> {
    fn fault(&self, problem: &str) -> Fault {
        Fault::Value { column: self.column.into(), problem: problem.into() }
    }

    fn node(&mut self, node: &Node, array: &ArrayRef, slots: &[Slot], above: Depth) -> Result<()> {
        let depth = above.below(node.repetition);
        let nulls = array.nulls();
        if node.repetition == Repetition::Required && array.null_count() > 0 {
            return Err(self.fault("has a map with a null key"));
        }
        let slots = narrowed(slots, depth.def, |at| nulls.is_none_or(|nulls| nulls.is_valid(at)));
        let (kind, children) = match &node.kind {
            NodeKind::Leaf(leaf) => return self.leaf(*leaf, array, &slots, depth),
            NodeKind::Group(kind, children) => (kind, children),
        };
        let (offsets, arrays) = match kind {
            GroupKind::Struct | GroupKind::Variant => {
                return self.fields(children, array.as_struct().columns(), &slots, depth);
            }
            GroupKind::Union => {
                let union = array.as_union();
                // Arrow has no null union, only a null in the chosen variant.
                let is_valid = |at| union.child(union.type_id(at)).is_valid(at);
                let end_nulls = |slot: &Slot| match slot.at {
                    Some(at) if !is_valid(at) => Slot { at: None, def: above.def, ..*slot },
                    _ => *slot,
                };
                let slots: Vec<Slot> = slots.iter().map(end_nulls).collect();
                return (0..).zip(children).try_for_each(|(id, variant)| {
                    let chosen = narrowed(&slots, depth.def, |at| union.type_id(at) == id);
                    self.node(variant, union.child(id), &chosen, depth)
                });
            }
            GroupKind::List => {
                let list = array.as_list::<i32>();
                (list.value_offsets(), std::slice::from_ref(list.values()))
            }
            GroupKind::Map => (array.as_map().value_offsets(), array.as_map().entries().columns()),
        };
        let NodeKind::Group(_, fields) = &children[0].kind else {
            unreachable!("a collection from ORC has its items in a group")
        };
        let depth = depth.below(Repetition::Repeated);
        self.fields(fields, arrays, &items(&slots, offsets, depth), depth)
    }

    fn fields(&mut self, nodes: &[Node], arrays: &[ArrayRef], slots: &[Slot], depth: Depth) -> Result<()> {
        nodes.iter().zip(arrays).try_for_each(|(node, array)| self.node(node, array, slots, depth))
    }

    fn leaf(&mut self, kind: LeafType, array: &ArrayRef, slots: &[Slot], depth: Depth) -> Result<()> {
        let leaf = self.next_leaf;
        self.next_leaf += 1;
        if self.batch.len() == leaf {
            self.batch.push(LeafBatch::default());
        }
        let column = &mut self.batch[leaf].column;
        column.def.extend(slots.iter().map(|slot| slot.def));
        if depth.rep > 0 {
            column.rep.extend(slots.iter().map(|slot| slot.rep));
        }
        let present = slots.iter().filter_map(|slot| slot.at);
        let pushed = match self.withheld.get_mut(&leaf) {
            None => push_values(kind, array, present, &mut column.values),
            Some(nanos) => {
                let values = array.as_primitive::<Decimal128Type>().values();
                // The library read as many values from the stand-in, so these cannot run out.
                let whole = present.map(|at| values[at] + i128::from(nanos.pop_front().unwrap_or(0)));
                push_wide(kind, whole, &mut column.values)
            }
        };
        match pushed {
            Ok(Precision::Whole) => {}
            Ok(Precision::Cut) => self.finer.push(leaf),
            Err(problem) => return Err(self.fault(problem)),
        }
        Ok(())
    }
}

enum Precision {
    Whole,
    Cut,
}

fn push_values(
    kind: LeafType,
    array: &ArrayRef,
    present: impl Iterator<Item = usize>,
    out: &mut Values,
) -> Result<Precision, &'static str> {
    fn words<T: ArrowPrimitiveType>(
        array: &ArrayRef,
        present: impl Iterator<Item = usize>,
        out: &mut Values,
        word: impl Fn(T::Native) -> u64,
    ) {
        let values = array.as_primitive::<T>().values();
        out.words.extend(present.map(|at| word(values[at])));
    }
    match array.data_type() {
        DataType::Boolean => out.words.extend(present.map(|at| u64::from(array.as_boolean().value(at)))),
        DataType::Int8 => words::<Int8Type>(array, present, out, |value| value as u64),
        DataType::Int16 => words::<Int16Type>(array, present, out, |value| value as u64),
        DataType::Int32 => words::<Int32Type>(array, present, out, |value| value as u64),
        DataType::Int64 => words::<Int64Type>(array, present, out, |value| value as u64),
        DataType::Date32 => words::<Date32Type>(array, present, out, |value| value as u64),
        DataType::Float32 => words::<Float32Type>(array, present, out, |value| value.to_bits().into()),
        DataType::Float64 => words::<Float64Type>(array, present, out, f64::to_bits),
        DataType::Utf8 => {
            let texts = array.as_string::<i32>();
            present.for_each(|at| out.strings.push(texts.value(at).as_bytes()));
        }
        DataType::Binary => {
            let blobs = array.as_binary::<i32>();
            present.for_each(|at| out.strings.push(blobs.value(at)));
        }
        _ => {
            let values = array.as_primitive::<Decimal128Type>().values();
            return push_wide(kind, present.map(|at| values[at]), out);
        }
    }
    Ok(Precision::Whole)
}

/// Pushes decimals, or timestamps in nanoseconds.
fn push_wide(
    kind: LeafType,
    values: impl Iterator<Item = i128>,
    out: &mut Values,
) -> Result<Precision, &'static str> {
    let mut precision = Precision::Whole;
    for value in values {
        match (kind.physical, kind.logical) {
            (Physical::Fixed(width), _) if matches!(value >> (8 * width - 1), 0 | -1) => {
                out.push_decimal(value, width)
            }
            (Physical::Fixed(_), _) => return Err("has a decimal with more digits than its type allows"),
            (Physical::Int64, Logical::Timestamp { unit, .. }) => {
                let step = i128::from(1_000_000_000 / unit.per_second());
                if value % step != 0 {
                    precision = Precision::Cut;
                }
                let count = i64::try_from(value / step).map_err(|_| {
                    "has timestamps with nanoseconds and others outside the years 1678 to 2261; only profile = \"hive\" holds both"
                });
                out.words.push(count? as u64);
            }
            _ => out.push_int96(value),
        }
    }
    Ok(precision)
}
