//! The plan: how each field is read, and which columns the twin has.

use serde::{Deserialize, Serialize};

use super::builder::Builder;
use crate::digest::Digest;
use crate::infer::Reading;
use crate::model::{Column, Decoder, Extent, Field, HeldRows};
use crate::settings::ColumnType;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Plan {
    /// One for each field of a row.
    pub readings: Vec<Reading>,
    /// For each column of the twin, its type and its field. With no field, it is all nulls.
    pub columns: Vec<(ColumnType, Option<usize>)>,
    pub schema: Vec<Field>,
}

impl Plan {
    pub fn take_columns(&self, rows: u64, builders: &mut [Builder]) -> Vec<Column> {
        let columns = self.columns.iter().map(|&(_, field)| match field {
            Some(field) => builders[field].take_column(),
            None => Column { def: vec![0; rows as usize], ..Column::default() },
        });
        columns.collect()
    }

    pub fn decoder(&self, columns: Vec<Column>, rows: u64, extent: &Extent) -> Box<dyn Decoder> {
        HeldRows::new(&self.schema, columns, rows as usize, extent.checksum)
    }

    /// Equal for two chunks only if they have the same text, and are read alike.
    pub fn key_of(&self, grammar_key: Digest, extent: &Extent) -> Digest {
        Digest::of(&(self, grammar_key, extent))
    }
}
