//! Writes a CSV twin.

use bytes::Bytes;

use crate::error::Result;
use crate::model::{Batch, Encoded, Encoder, Field, Output, Sink};
use crate::settings::Settings;
use crate::text::Formatter;

struct CsvSink {
    schema: Vec<Field>,
    settings: Settings,
}

pub(super) fn open(schema: &[Field], settings: &Settings) -> Result<Box<dyn Sink>> {
    Ok(Box::new(CsvSink { schema: schema.to_vec(), settings: settings.clone() }))
}

impl Sink for CsvSink {
    fn schema(&self) -> &[Field] {
        &self.schema
    }

    fn head(&self) -> Result<Bytes> {
        Ok(Formatter::new(&self.schema, &self.settings)?.header().into())
    }

    fn encoder(&self) -> Result<Box<dyn Encoder>> {
        Ok(Box::new(CsvEncoder {
            formatter: Formatter::new(&self.schema, &self.settings)?,
            text: None,
            len: 0,
        }))
    }
}

struct CsvEncoder {
    formatter: Formatter,
    /// `None` while only the length is wanted.
    text: Option<Vec<u8>>,
    len: u64,
}

impl Encoder for CsvEncoder {
    fn start(&mut self, output: Output) {
        self.len = 0;
        self.text = match output {
            Output::Length => None,
            // The formatter writes a little past the end.
            Output::Bytes { expected } => Some(Vec::with_capacity(expected + 128)),
        };
    }

    fn push(&mut self, batch: &mut Batch, rows: usize) -> Result<()> {
        match &mut self.text {
            Some(text) => {
                self.formatter.write(batch, rows, text)?;
                self.len = text.len() as u64;
            }
            None => self.len += self.formatter.length(batch, rows)?,
        }
        Ok(())
    }

    fn size(&self) -> u64 {
        self.len
    }

    fn finish(&mut self) -> Result<Encoded> {
        Ok(Encoded { len: self.len, bytes: self.text.take(), metadata: Bytes::new() })
    }
}
