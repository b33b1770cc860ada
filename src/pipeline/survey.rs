//! The driver of text sources. It has a source surveyed, and encodes the groups that the survey offers on
//! the way, so that a source whose first rows foretell its schema is read only once.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::conversion::{Conversion, Measure};
use super::cursor::Cursor;
use super::slices::{Measured, measure_slice};
use crate::digest::Digest;
use crate::error::Result;
use crate::infer::FileEvidence;
use crate::model::{
    Decoder, Extent, Field, Projection, SharedTyping, Survey, SurveyListener, Surveyed, TextReader,
};

/// The segments of each group that is encoded already, by the group's key.
pub(super) type EarlyGroups = HashMap<Digest, Vec<Measured>>;

pub(super) async fn survey(
    reader: &TextReader,
    conversion: &Conversion,
    measure: &Measure,
) -> Result<(Surveyed, EarlyGroups)> {
    let encoder = EarlyEncoder::new(conversion, measure);
    let surveyed = (reader.survey)(encoder.survey()).await?;
    Ok((surveyed, std::mem::take(&mut encoder.groups.lock())))
}

/// See [`SharedTyping::gather_evidence`].
pub(crate) async fn gather_evidence(
    typing: &SharedTyping,
    conversion: &Conversion,
    measure: &Measure,
) -> Result<(FileEvidence, Vec<Extent>)> {
    (typing.gather_evidence)(EarlyEncoder::new(conversion, measure).survey()).await
}

struct EarlyEncoder {
    conversion: Conversion,
    measure: Measure,
    groups: Mutex<EarlyGroups>,
}

impl EarlyEncoder {
    fn new(conversion: &Conversion, measure: &Measure) -> Arc<Self> {
        Arc::new(Self { conversion: conversion.clone(), measure: measure.clone(), groups: Mutex::default() })
    }

    fn survey(self: &Arc<Self>) -> Survey {
        Survey {
            input: self.conversion.input.clone(),
            settings: self.conversion.settings.clone(),
            queue: self.measure.queue.clone(),
            is_growing: self.measure.is_growing,
            shared_schema: self.measure.shared_schema.clone(),
            listener: self.clone(),
        }
    }

    fn encode(
        &self,
        key: Digest,
        schema: &[Field],
        rows: u64,
        decoder: Box<dyn Decoder>,
    ) -> Result<Vec<Measured>> {
        let (schema, decoder) = match &self.conversion.part_of {
            Some(table) => {
                (&*table.schema, Projection::new(&table.schema, schema, &table.constants)?.decoder(decoder))
            }
            None => (schema, decoder),
        };
        let target = self.conversion.target(schema, &self.conversion.in_nanos())?;
        // Which group of the source it is turns out later.
        let (mut cursor, mut slices) = (Cursor::new(&target, 0, decoder)?, Vec::new());
        while cursor.row < rows {
            slices.push(measure_slice(&mut cursor, rows, key, &target, &self.measure)?);
        }
        Ok(slices)
    }
}

impl SurveyListener for EarlyEncoder {
    fn progress(&self, done: u64, total: u64) {
        self.measure.observer.progress(done, total);
    }

    /// A fault may be due to a schema that is not final. If it is not, encoding the group again brings it up.
    fn offer(&self, key: Digest, schema: &[Field], rows: u64, decoder: Box<dyn Decoder>) {
        if let Ok(slices) = self.encode(key, schema, rows, decoder) {
            self.groups.lock().insert(key, slices);
        }
    }
}
