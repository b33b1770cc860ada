//! Reads a CSV source into a Parquet twin.
//!
//! [`shape`] finds the dialect and the header from the start of the file. [`measure`](mod@measure)
//! then cuts the rest into chunks, and each [`chunk`] is split, typed and encoded by one worker,
//! under the [`plan`] that the evidence so far supports.

mod builder;
mod chunk;
#[cfg(any(test, fuzzing))]
mod crosscheck;
mod header;
mod measure;
mod notes;
mod plan;
mod report;
mod shape;
mod shared_schema;
mod sniff;
mod split;
mod typing;

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use self::chunk::{Grammar, ReadMode, Reader};
#[cfg(any(test, fuzzing))]
pub(crate) use self::crosscheck::check_fast_against_plain;
pub(crate) use self::measure::{measure, survey};
use self::plan::Plan;
pub(crate) use self::shared_schema::{FileEvidence, SharedSchema, header_key};
use crate::error::{Fault, Result};
use crate::format::Conversion;
use crate::format::column::Node;
use crate::format::layout::Extent;

/// The longest record that is read.
const MAX_RECORD: usize = 128 << 20;

/// What a measure settled, so that any chunk can be encoded again.
#[derive(Serialize, Deserialize)]
pub(crate) struct Recipe {
    grammar: Grammar,
    plan: Plan,
}

impl Recipe {
    pub fn schema(&self) -> &[Node] {
        &self.plan.table.schema
    }
}

pub(crate) struct Renderer {
    reader: Reader,
    recipe: Arc<Recipe>,
}

impl Renderer {
    pub fn new(conversion: &Conversion, recipe: &Arc<Recipe>) -> Self {
        Self { reader: Reader::new(conversion, recipe.grammar.clone()), recipe: recipe.clone() }
    }

    pub fn render(&self, extent: &Extent) -> Result<Bytes> {
        let chunk = self.reader.read(extent.range.clone(), &self.recipe.plan, ReadMode::Render)?;
        let encoded = chunk.encoded.filter(|_| chunk.extent == *extent);
        Ok(Bytes::copy_from_slice(&encoded.ok_or(Fault::Changed)?.0))
    }
}
