//! Reads an ORC source straight into columns.
//!
//! A decoder holds its stripe's dictionaries, and about one compression block of each stream. No
//! length from the file is trusted: see [`stream`] for how memory stays bounded.

mod attributes;
mod columns;
mod compression;
mod decoder;
mod footer;
mod protobuf;
mod runs;
mod schema;
#[cfg(test)]
mod sketch;
mod stream;
mod stripe;
#[cfg(test)]
mod tests;
mod time;
mod values;

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use self::compression::Compression;
use self::decoder::StripeDecoder;
use self::footer::{Footer, Stripe};
use self::schema::Field;
use super::column::{LeafType, Logical, Node, Physical, Unit, leaves};
use super::input::Input;
use super::table::{Decoder, Group, Reach, TableSource};
use crate::error::{Fault, Result};
use crate::settings::Profile;

fn damaged(detail: impl std::fmt::Display) -> Fault {
    Fault::damaged("ORC", detail)
}

/// A fault in a column's values. [`in_column`] adds the column's name.
fn unfit(problem: impl Into<String>) -> Fault {
    Fault::Value { column: String::new(), problem: problem.into() }
}

fn in_column(field: &Field) -> impl Fn(Fault) -> Fault {
    |fault| match fault {
        Fault::Value { problem, .. } => Fault::Value { column: field.name.clone(), problem },
        other => other,
    }
}

/// What the decoders of one source share.
struct File {
    input: Input,
    compression: Option<Compression>,
    footer_checksum: u64,
    stripes: Vec<Stripe>,
    fields: Vec<Field>,
    /// With the root, and the children of nested columns.
    column_count: usize,
    leaf_types: Vec<LeafType>,
    /// The leaves whose timestamps were found to have digits below a microsecond.
    finer: Mutex<BTreeSet<usize>>,
}

pub(crate) struct OrcSource {
    file: Arc<File>,
    schema: Vec<Node>,
    notes: Vec<String>,
}

impl OrcSource {
    /// Timestamps come as `target` has them, or else in a type that holds every one whole.
    pub fn open(input: Input, target: Option<&[Node]>) -> Result<Self> {
        let footer = Footer::read(&input)?;
        let (fields, notes) = schema::fields(&footer)?;
        let mut schema: Vec<Node> = fields.iter().map(Field::node).collect();
        if footer.stripes.iter().any(|stripe| stripe.rows > 0) {
            schema::check_no_empty_struct(&schema)?;
        }
        if let Some(target) = target {
            if leaves(target).len() != leaves(&schema).len() {
                return Err(Fault::Changed);
            }
            schema = target.to_vec();
        }
        let file = File {
            input,
            compression: footer.compression,
            footer_checksum: footer.checksum,
            stripes: footer.stripes,
            fields,
            column_count: footer.types.len(),
            leaf_types: leaves(&schema).into_iter().map(|leaf| leaf.kind).collect(),
            finer: Mutex::default(),
        };
        Ok(Self { file: Arc::new(file), schema, notes })
    }

    /// The schema to try first for a Parquet twin.
    pub fn parquet_schema(&self, profile: Profile) -> Result<Vec<Node>> {
        let mut schema = self.schema.clone();
        schema::check_no_empty_struct(&schema)?;
        schema::retype(&mut schema, |_, leaf| match leaf.logical {
            Logical::Timestamp { .. } if profile == Profile::Hive => LeafType::INT96,
            Logical::Timestamp { utc, .. } => LeafType::timestamp(Unit::Micros, utc),
            // Parquet's own intervals have no sign and no microseconds, and few engines read them.
            Logical::Interval => LeafType::TEXT,
            _ => leaf,
        });
        Ok(schema)
    }
}

impl TableSource for OrcSource {
    fn schema(&self) -> &[Node] {
        &self.schema
    }

    fn groups(&self) -> Vec<Group> {
        let rows =
            self.file.stripes.iter().map(|stripe| if self.schema.is_empty() { 0 } else { stripe.rows });
        rows.map(|rows| Group { rows, piece_rows: rows }).collect()
    }

    fn decoder(&self, group: usize, _: Reach) -> Result<Box<dyn Decoder>> {
        Ok(Box::new(StripeDecoder::new(&self.file, group)?))
    }

    fn notes(&self) -> Vec<String> {
        self.notes.clone()
    }

    fn revised_schema(&self) -> Option<Vec<Node>> {
        let finer = self.file.finer.lock();
        let mut schema = self.schema.clone();
        schema::retype(&mut schema, |at, leaf| match (leaf.physical, leaf.logical) {
            (Physical::Int64, Logical::Timestamp { utc, .. }) if finer.contains(&at) => {
                LeafType::timestamp(Unit::Nanos, utc)
            }
            _ => leaf,
        });
        (!finer.is_empty()).then_some(schema)
    }
}
