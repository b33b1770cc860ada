//! The ways in which a source can be compressed.

use std::io::{BufReader, Read};

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::model::names::without_extension;
use crate::model::{Input, library_fault, misnamed};

const BUFFER: usize = 256 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Packing {
    Plain,
    Gzip,
    Zstd,
}

impl Packing {
    /// The packing that a name gives, and the name without it.
    pub fn of(name: &[u8]) -> (Self, &[u8]) {
        let packed = [(".gz", Self::Gzip), (".zst", Self::Zstd)].into_iter();
        let mut found = packed.filter_map(|(end, packing)| Some((packing, without_extension(name, end)?)));
        found.next().unwrap_or((Self::Plain, name))
    }

    /// The most bytes that one packed byte can stand for.
    pub fn most_expansion(self) -> u64 {
        match self {
            Self::Plain => 1,
            Self::Gzip => 1032,
            Self::Zstd => 32_768,
        }
    }

    /// The memory that unpacking usually takes.
    pub fn weight(self) -> u64 {
        match self {
            Self::Plain | Self::Gzip => 1 << 20,
            Self::Zstd => 9 << 20,
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Plain => "text",
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
        }
    }

    pub(super) fn reader(self, input: &Input) -> Result<Box<dyn Read + Send>> {
        let stream = BufReader::with_capacity(BUFFER, input.stream(0));
        Ok(match (self, &input.read(0..32)?[..]) {
            (Self::Plain, _) => Box::new(stream),
            (Self::Gzip, [0x1f, 0x8b, ..]) => Box::new(flate2::bufread::MultiGzDecoder::new(stream)),
            // A frame, or one of the frames that a decoder skips.
            (Self::Zstd, [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..]) => {
                Box::new(zstd::Decoder::with_buffer(stream).map_err(|error| library_fault("zstd", &error))?)
            }
            (_, start) => return Err(misnamed(self.name(), start)),
        })
    }
}
