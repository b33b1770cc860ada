//! JSON as a source: lines of objects, or one array of them.

mod read;

use crate::model::{Reader, SourceFormat, TextReader};

const KEYS: &[&str] = &[
    "strict",
    "encoding",
    "bad_rows",
    "types",
    "all_text",
    "null_values",
    "date_order",
    "date_format",
    "growing",
];

pub(super) static LINES: SourceFormat = SourceFormat {
    name: "JSON Lines",
    extensions: &[".jsonl", ".ndjson"],
    magic: None,
    is_table: None,
    sheets: None,
    usual_size: 220,
    keys: KEYS,
    reader: Reader::Text(TextReader {
        survey: |survey| Box::pin(read::survey(survey, read::LoneObject::IsRow)),
        open: read::open,
        takes_head_start: false,
        shared_typing: None,
    }),
};

/// Most files with this extension hold no table, so each needs a look.
pub(super) static DOCUMENT: SourceFormat = SourceFormat {
    name: "JSON",
    extensions: &[".json"],
    magic: None,
    is_table: Some(read::is_table),
    sheets: None,
    usual_size: 220,
    keys: KEYS,
    reader: Reader::Text(TextReader {
        survey: |survey| Box::pin(read::survey(survey, read::LoneObject::IsNoTable)),
        open: read::open,
        takes_head_start: false,
        shared_typing: None,
    }),
};
