//! What the format of a source has to provide.

use std::sync::Arc;

use super::input::Input;
use super::schema::Field;
use super::sheet::SheetDecoder;
use super::source::TableSource;
use super::survey::TextReader;
use crate::error::Result;
use crate::settings::Settings;

/// Reads a list of what a source has.
type ListOf<T> = fn(&Input) -> Result<Vec<T>>;

pub(crate) struct SourceFormat {
    /// For messages, and for cache keys, so no two formats share it.
    pub name: &'static str,
    /// Each with its dot, in lower case.
    pub extensions: &'static [&'static str],
    /// How a file of this format starts, if that tells it from all others when it has no extension.
    pub magic: Option<&'static [u8]>,
    /// For an extension that files with no table have too: whether this one has one, by its first bytes.
    pub is_table: Option<fn(&Input) -> bool>,
    /// For a file of several tables: their names, one of which the setting `sheet` chooses.
    pub sheets: Option<ListOf<String>>,
    /// Its usual size beside the same table as CSV, in percent.
    pub usual_size: u64,
    /// The keys of the settings that it takes notice of.
    pub keys: &'static [&'static str],
    pub reader: Reader,
}

pub(crate) enum Reader {
    Typed(TypedReader),
    Text(TextReader),
    /// A sheet is turned into text first, and the reader is given that.
    Sheet(TextReader, SheetDecoder),
}

/// For a format that states its schema and its groups.
pub(crate) struct TypedReader {
    pub open: fn(Input, Arc<Settings>) -> Result<Box<dyn TableSource>>,
    /// The columns as another engine finds them in the file, if a twin may have others.
    pub stored_schema: Option<ListOf<Field>>,
}
