//! What kind of source a file is: its format and its packing.

use std::path::Path;

use serde::Serialize;

use super::packing::Packing;
use super::{DECLARED, DEFAULT_SOURCES, DEFAULT_TWINS, Format, SOURCES};
use crate::model::names::without_extension;
use crate::model::{Reader, SharedTyping, SourceFormat, TextReader};

#[derive(Clone, Copy)]
pub(crate) struct Kind {
    pub format: &'static SourceFormat,
    pub packing: Packing,
    /// A default mount lists its twins.
    pub is_default: bool,
}

impl Serialize for Kind {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.format.name, self.packing).serialize(serializer)
    }
}

impl Kind {
    /// The kind that a file's name gives, and the name without its extensions.
    pub fn of(name: &[u8]) -> Option<(Self, &[u8])> {
        let is_default = DEFAULT_SOURCES.iter().any(|ending| without_extension(name, ending).is_some());
        let (packing, name) = Packing::of(name);
        SOURCES.iter().find_map(|&format| {
            let stem = format.extensions.iter().find_map(|extension| without_extension(name, extension))?;
            Some((Self { format, packing, is_default }, stem))
        })
    }

    /// The same for a file that the settings declare to be CSV.
    pub fn declared(name: &[u8]) -> (Self, &[u8]) {
        let (packing, name) = Packing::of(name);
        let stem = name.iter().rposition(|&byte| byte == b'.').filter(|&dot| dot > 0);
        (Self { format: DECLARED, packing, is_default: true }, &name[..stem.unwrap_or(name.len())])
    }

    pub fn of_path(path: &Path) -> Option<Self> {
        Self::of(path.file_name()?.as_encoded_bytes()).map(|(kind, _)| kind)
    }

    /// Whether a reader of `format` can take the source as it is, once it is unpacked.
    pub fn is(self, format: Format) -> bool {
        self.format.extensions.first() == Some(&format.extension())
    }

    /// The twin that is meant where none is named.
    pub fn usual_twin(self) -> Format {
        let [parquet, csv] = DEFAULT_TWINS;
        if self.text_reader().is_some() { parquet } else { csv }
    }

    pub fn text_reader(self) -> Option<&'static TextReader> {
        match &self.format.reader {
            Reader::Text(reader) => Some(reader),
            Reader::Typed(_) => None,
        }
    }

    /// How it is typed together with its siblings, if it can be.
    pub fn shared_typing(self) -> Option<&'static SharedTyping> {
        self.text_reader()?.shared_typing.as_ref()
    }
}
