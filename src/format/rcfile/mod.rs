//! Hive's RCFile, as a source.
//!
//! A file is a header and a run of records, each of which holds a few MiB of rows column by column. It has no
//! index, no names and no types, and does not say whether its cells are text or binary. So it is surveyed, as
//! text is: one pass checks the records, puts them in groups, and gathers what the cells show.

mod binary;
mod bytes;
mod codec;
mod detect;
mod findings;
mod header;
mod plan;
mod record;
mod shred;
mod source;
mod survey;
#[cfg(test)]
mod tests;
mod text;

use crate::error::Fault;
use crate::model::{Reader, SourceFormat, TextReader};

const NAME: &str = "RCFile";

pub(super) static SOURCE: SourceFormat = format(NAME, &[".rc", ".rcfile"], header::MAGIC);
/// The same format with its first header, which is told by other magic bytes.
pub(super) static OLD_SOURCE: SourceFormat = format("RCFile with a SEQ header", &[], header::OLD_MAGIC);

const fn format(
    name: &'static str,
    extensions: &'static [&'static str],
    magic: &'static [u8],
) -> SourceFormat {
    SourceFormat {
        name,
        extensions,
        magic: Some(magic),
        is_table: None,
        sheets: None,
        usual_size: 50,
        keys: &[
            "columns",
            "types",
            "serde",
            "all_text",
            "strict",
            "null_values",
            "date_order",
            "decimal",
            "date_format",
        ],
        reader: Reader::Text(TextReader {
            survey: |survey| Box::pin(survey::survey(survey)),
            open: source::open,
            takes_head_start: false,
            shared_typing: None,
        }),
    }
}

fn damaged(detail: impl std::fmt::Display) -> Fault {
    Fault::damaged(NAME, detail)
}
