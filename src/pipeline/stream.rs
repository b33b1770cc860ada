//! Some columns of a typed source as text, in one pass on the caller's thread and with no layout.

use std::sync::Arc;

use crate::error::{Fault, Result};
use crate::format::{Format, Kind};
use crate::model::{Batch, Field, FieldKind, Input, Output, Reach, Reader, leaves};
use crate::settings::Settings;

const BATCH_ROWS: u64 = 1024;

/// Calls `take` with some whole lines at a time, of the leaves whose paths are `wanted`. `to` is a format of
/// text, and its head is left out.
pub(crate) fn stream_text(
    input: Input,
    from: Kind,
    to: Format,
    wanted: impl Fn(&[String]) -> bool,
    mut take: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let Reader::Typed(reader) = &from.format.reader else {
        return Err(Fault::Usage(format!("a {} file does not state its columns", from.format.name)));
    };
    let settings = Arc::new(Settings::default());
    let source = (reader.open)(input, settings.clone())?;
    let is_kept: Vec<bool> = leaves(source.schema()).iter().map(|leaf| wanted(&leaf.path)).collect();
    let mut schema = source.schema().to_vec();
    retain_leaves(&mut schema, &mut is_kept.iter());
    let sink = (to.sink().open)(&schema, &settings)?;
    let mut batch = Batch::new();
    for (at, group) in source.groups().iter().enumerate().filter(|(_, group)| group.rows > 0) {
        let (mut decoder, mut encoder) = (source.decoder(at, Reach::AllRows)?, sink.encoder()?);
        let mut rows_left = group.rows;
        while rows_left > 0 {
            let rows = decoder.read(rows_left.min(BATCH_ROWS) as usize, &mut batch)?;
            let mut kept: Batch = batch
                .drain(..)
                .zip(&is_kept)
                .filter(|(_, is_kept)| **is_kept)
                .map(|(leaf, _)| leaf)
                .collect();
            encoder.start(Output::Bytes { expected: 0 });
            encoder.push(&mut kept, rows)?;
            take(&encoder.finish()?.bytes.unwrap_or_default())?;
            rows_left -= rows as u64;
        }
    }
    Ok(())
}

/// `is_kept` has an item for each leaf. A group that is left with none goes too.
fn retain_leaves(fields: &mut Vec<Field>, is_kept: &mut std::slice::Iter<bool>) {
    fields.retain_mut(|field| match &mut field.kind {
        FieldKind::Leaf(_) => is_kept.next() == Some(&true),
        FieldKind::Group(_, children) => {
            retain_leaves(children, is_kept);
            !children.is_empty()
        }
    });
}
