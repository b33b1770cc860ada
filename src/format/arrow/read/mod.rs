//! Reads an IPC file or stream: its schema, and the rows of any record batch from any row on.

mod array;
mod budget;
mod buffer;
mod decoder;
mod dictionaries;
mod messages;
mod schema;
mod shred;
mod values;

use std::ops::Range;
use std::sync::Arc;

use self::decoder::BatchDecoder;
use self::messages::{Contents, Message};
use crate::error::Result;
use crate::model::{Decoder, Field, Group, Input, Reach, TableSource};

/// Record batches are often tiny, so they are gathered into groups of about this size.
const GROUP_BYTES: u64 = 16 << 20;
const GROUP_ROWS: u64 = 1 << 20;

pub(super) struct ArrowSource {
    input: Input,
    contents: Arc<Contents>,
    /// Each with its record batches.
    groups: Vec<(Group, Range<usize>)>,
}

impl ArrowSource {
    pub fn open(input: Input) -> Result<Self> {
        let contents = Contents::read(&input)?;
        let groups = if contents.schema.fields.is_empty() { Vec::new() } else { gather(&contents) };
        Ok(Self { input, contents: Arc::new(contents), groups })
    }
}

fn gather(contents: &Contents) -> Vec<(Group, Range<usize>)> {
    // Each decoder loads the dictionaries for itself, so it should have at least as much else to do.
    let largest = contents.dictionaries.iter().map(|dictionary| likely_size(&dictionary.message)).max();
    let group_bytes = GROUP_BYTES.max(largest.unwrap_or(0));
    let group_rows = GROUP_ROWS * (group_bytes / GROUP_BYTES);
    let mut groups = Vec::new();
    let (mut start, mut rows, mut bytes, mut is_compressed) = (0, 0, 0, false);
    for (at, batch) in contents.batches.iter().enumerate() {
        rows += batch.message.rows;
        bytes += likely_size(&batch.message);
        is_compressed |= batch.message.is_compressed;
        if bytes >= group_bytes || rows >= group_rows || at + 1 == contents.batches.len() {
            // A decoder unpacks a whole record batch, whichever rows it is asked for.
            let pieces = if is_compressed { 1 } else { (bytes / group_bytes).max(1) };
            groups.push((Group { rows, piece_rows: rows.div_ceil(pieces) }, start..at + 1));
            (start, rows, bytes, is_compressed) = (at + 1, 0, 0, false);
        }
    }
    groups
}

/// Once it is unpacked.
fn likely_size(message: &Message) -> u64 {
    (message.body.end - message.body.start) * if message.is_compressed { 3 } else { 1 }
}

impl TableSource for ArrowSource {
    fn schema(&self) -> &[Field] {
        &self.contents.schema.fields
    }

    fn groups(&self) -> Vec<Group> {
        self.groups.iter().map(|(group, _)| *group).collect()
    }

    fn decoder(&self, group: usize, _: Reach) -> Result<Box<dyn Decoder>> {
        Ok(Box::new(BatchDecoder::new(&self.input, &self.contents, self.groups[group].1.clone())))
    }

    fn notes(&self) -> Vec<String> {
        self.contents.schema.notes.clone()
    }
}
