//! Turns a compressed source, or one that is not UTF-8, into plain text that can be read at any
//! offset.

use std::io::{self, BufReader, Read, Write};

use encoding_rs::{DecoderResult, Encoding, UTF_8};
use serde::{Deserialize, Serialize};

use super::input::{Input, library_fault, misnamed};
use crate::error::{Fault, Result};
use crate::settings::Settings;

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
        let mut found = packed.filter_map(|(end, packing)| Some((packing, super::without(name, end)?)));
        found.next().unwrap_or((Self::Plain, name))
    }

    fn name(self) -> &'static str {
        match self {
            Self::Plain => "CSV",
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
        }
    }

    fn reader(self, input: &Input) -> Result<Box<dyn Read>> {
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

/// A byte order mark outranks the setting.
fn encoding_of(start: &[u8], settings: &Settings) -> &'static Encoding {
    let set = || Encoding::for_label(settings.encoding.as_ref()?.as_bytes());
    Encoding::for_bom(start).map(|(encoding, _)| encoding).or_else(set).unwrap_or(UTF_8)
}

pub(crate) fn is_needed(input: &Input, packing: Packing, settings: &Settings) -> Result<bool> {
    Ok(packing != Packing::Plain || encoding_of(&input.read(0..3)?, settings) != UTF_8)
}

/// Writes the text of `input` to `out`, and returns the name of the encoding that it was in. It
/// stops early once `out` has had `enough` bytes.
///
/// Invalid bytes become 0xFF, which is not UTF-8 either, so the reader reports them with their line.
pub(crate) fn unpack(
    input: &Input,
    packing: Packing,
    settings: &Settings,
    enough: u64,
    out: &mut dyn Write,
) -> Result<&'static str> {
    let mut reader = packing.reader(input)?;
    let mut next_block = |block: &mut Vec<u8>| {
        block.clear();
        let read = reader.by_ref().take(BUFFER as u64).read_to_end(block);
        read.map_err(|error| library_fault(packing.name(), &error))
    };
    let no_room = |cause: io::Error| {
        Fault::io("store the decoded copy of the source; point --cache-dir at a disk with room for it", cause)
    };
    let (mut block, mut text) = (Vec::new(), vec![0; BUFFER]);
    next_block(&mut block)?;
    if block.starts_with(b"\xff\xfe\0\0") {
        return Err(misnamed("CSV", &block));
    }
    let encoding = encoding_of(&block, settings);
    let mut decoder = encoding.new_decoder_with_bom_removal();
    let mut written = 0;
    while written < enough {
        let mut rest = &block[..];
        loop {
            let (result, read, len) =
                decoder.decode_to_utf8_without_replacement(rest, &mut text, block.is_empty());
            rest = &rest[read..];
            out.write_all(&text[..len]).map_err(no_room)?;
            written += len as u64;
            match result {
                DecoderResult::InputEmpty => break,
                DecoderResult::OutputFull => {}
                DecoderResult::Malformed(..) => out.write_all(b"\xff").map_err(no_room)?,
            }
        }
        if block.is_empty() {
            break;
        }
        next_block(&mut block)?;
    }
    Ok(encoding.name())
}
