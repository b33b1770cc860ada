//! Writes an uncompressed IPC file, whose buffers are aligned so that readers can map it.
//!
//! Each segment is one record batch, in which offsets count from the start of its own body. Only the footer
//! says where in the file the batches are.

mod array;
mod buffers;
mod metadata;
mod types;

use std::sync::Arc;

use bytes::Bytes;

use self::array::Array;
use self::metadata::BatchSize;
use super::{ALIGNMENT, MAGIC, USUAL_BATCH};
use crate::digest::serialized;
use crate::error::{Fault, Result};
use crate::memory;
use crate::model::{
    Batch, Encoded, Encoder, Field, Output, Sink, check_no_empty_struct, leaves, retype, standard_nesting,
};
use crate::settings::Settings;

struct ArrowSink {
    schema: Arc<[Field]>,
    notes: Vec<String>,
}

pub(super) fn open(schema: &[Field], _: &Settings) -> Result<Box<dyn Sink>> {
    check_no_empty_struct(schema)?;
    let mut notes = Vec::new();
    for leaf in leaves(schema) {
        notes.extend(types::note(&leaf)?);
    }
    notes.dedup();
    let mut schema = standard_nesting(schema);
    retype(&mut schema, |_, leaf| types::writable(leaf));
    Ok(Box::new(ArrowSink { schema: schema.into(), notes }))
}

impl Sink for ArrowSink {
    fn schema(&self) -> &[Field] {
        &self.schema
    }

    fn notes(&self) -> Vec<String> {
        self.notes.clone()
    }

    fn head(&self) -> Result<Bytes> {
        let mut out = [MAGIC, b"\0\0"].concat();
        metadata::put_schema_message(&mut out, &self.schema);
        Ok(out.into())
    }

    fn encoder(&self) -> Result<Box<dyn Encoder>> {
        Ok(Box::new(BatchEncoder {
            schema: self.schema.clone(),
            columns: Vec::new(),
            rows: 0,
            output: Output::Length,
        }))
    }

    fn tail(&self, segments: &[Bytes], notes: &[String]) -> Result<Bytes> {
        let sizes = segments.iter().map(|metadata| postcard::from_bytes(metadata).or(Err(Fault::Changed)));
        let sizes = sizes.collect::<Result<Vec<BatchSize>>>()?;
        Ok(metadata::tail(&self.schema, self.head()?.len() as u64, &sizes, notes).into())
    }
}

struct BatchEncoder {
    schema: Arc<[Field]>,
    /// Empty between two segments, so that an idle encoder holds nothing.
    columns: Vec<Array>,
    rows: usize,
    output: Output,
}

impl Encoder for BatchEncoder {
    fn start(&mut self, output: Output) {
        self.columns = Array::columns(&self.schema, output != Output::Length);
        (self.rows, self.output) = (0, output);
    }

    fn push(&mut self, batch: &mut Batch, rows: usize) -> Result<()> {
        /// A batch that gets this large most likely gets to the usual size. Doubling would copy it several times.
        const LARGE: u64 = USUAL_BATCH / 32;
        let was_small = self.size() < LARGE;
        self.rows += rows;
        let mut leaves = &mut batch[..];
        for (column, field) in self.columns.iter_mut().zip(self.schema.iter()) {
            let pushed = column.push(&mut leaves, self.rows);
            pushed.map_err(|problem| Fault::Value { column: field.name.clone(), problem: problem.into() })?;
        }
        if was_small && let size @ LARGE.. = self.size() {
            self.columns.iter_mut().for_each(|column| column.reserve((USUAL_BATCH / size) as usize));
        }
        Ok(())
    }

    fn size(&self) -> u64 {
        self.columns.iter().map(Array::size).sum::<usize>() as u64
    }

    fn finish(&mut self) -> Result<Encoded> {
        let columns = std::mem::take(&mut self.columns);
        let (mut nodes, mut buffers) = (Vec::new(), Vec::new());
        columns.iter().for_each(|column| column.describe(&mut nodes, &mut buffers));
        let mut body = 0;
        let places = buffers.iter().map(|buffer| {
            let place = arrow_ipc::Buffer::new(body as i64, buffer.len as i64);
            body += buffer.len.next_multiple_of(ALIGNMENT);
            place
        });
        let places: Vec<_> = places.collect();

        let mut out = Vec::new();
        metadata::put_batch_message(&mut out, self.rows, &nodes, &places, body);
        let size = BatchSize { metadata: out.len() as u64, body: body as u64 };
        let bytes = (self.output != Output::Length).then(|| {
            let message = std::mem::replace(&mut out, memory::buffer((size.metadata + size.body) as usize));
            out.extend(message);
            for buffer in buffers {
                out.extend_from_slice(buffer.bytes);
                out.resize(out.len().next_multiple_of(ALIGNMENT), 0);
            }
            out
        });
        Ok(Encoded { len: size.metadata + size.body, bytes, metadata: serialized(&size).into() })
    }
}
