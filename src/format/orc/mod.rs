//! Reads an ORC source straight into columns.
//!
//! A decoder holds its stripe's dictionaries, and about one compression block of each stream. No
//! length from the file is trusted: see [`stream`] for how memory stays bounded.

mod attributes;
mod columns;
mod compression;
mod decoder;
mod footer;
mod primitive;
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

use std::sync::Arc;

use self::compression::Compression;
use self::decoder::StripeDecoder;
use self::footer::{Footer, Stripe};
use self::schema::OrcField;
use crate::error::{Fault, Result};
use crate::model::{
    Decoder, Field, Group, Input, LeafType, Reach, Reader, SourceFormat, TableSource, TypedReader,
    check_no_empty_struct, leaves,
};

pub(super) static SOURCE: SourceFormat = SourceFormat {
    name: "ORC",
    extensions: &[".orc"],
    magic: Some(b"ORC"),
    is_table: None,
    sheets: None,
    usual_size: 33,
    keys: &[],
    reader: Reader::Typed(TypedReader {
        open: |input, _| Ok(Box::new(OrcSource::open(input)?)),
        stored_schema: None,
    }),
};

fn damaged(detail: impl std::fmt::Display) -> Fault {
    Fault::damaged("ORC", detail)
}

/// A fault in a column's values. [`in_column`] adds the column's name.
fn unfit(problem: impl Into<String>) -> Fault {
    Fault::Value { column: String::new(), problem: problem.into() }
}

fn in_column(field: &OrcField) -> impl Fn(Fault) -> Fault {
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
    fields: Vec<OrcField>,
    /// With the root, and the children of nested columns.
    column_count: usize,
    leaf_types: Vec<LeafType>,
}

struct OrcSource {
    file: Arc<File>,
    schema: Vec<Field>,
    notes: Vec<String>,
}

impl OrcSource {
    fn open(input: Input) -> Result<Self> {
        let footer = Footer::read(&input)?;
        let (fields, notes) = schema::fields(&footer)?;
        let schema: Vec<Field> = fields.iter().map(OrcField::node).collect();
        // Such a struct has no stream to bear out how many of it there are.
        if footer.stripes.iter().any(|stripe| stripe.rows > 0) {
            check_no_empty_struct(&schema)?;
        }
        let file = File {
            input,
            compression: footer.compression,
            footer_checksum: footer.checksum,
            stripes: footer.stripes,
            fields,
            column_count: footer.types.len(),
            leaf_types: leaves(&schema).into_iter().map(|leaf| leaf.kind).collect(),
        };
        Ok(Self { file: Arc::new(file), schema, notes })
    }
}

impl TableSource for OrcSource {
    fn schema(&self) -> &[Field] {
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
}
