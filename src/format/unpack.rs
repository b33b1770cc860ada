//! Turns a compressed source, or one that is not UTF-8, into plain text that can be read at any
//! offset.

use std::io::{BufReader, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use serde::{Deserialize, Serialize};

use super::input::{Input, library_fault, misnamed};
use crate::error::Result;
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

    fn name(self) -> &'static str {
        match self {
            Self::Plain => "CSV",
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
        }
    }

    fn reader(self, input: &Input) -> Result<Box<dyn Read + Send>> {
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

/// The text of a source as UTF-8, a block at a time.
///
/// Invalid bytes become 0xFF, which is not UTF-8 either, so the reader reports them with their line.
pub(crate) struct Unpacker {
    packing: Packing,
    reader: Box<dyn Read + Send>,
    decoder: Decoder,
    /// Unpacked, and not yet decoded. It is empty at the end.
    block: Vec<u8>,
    text: Vec<u8>,
    has_ended: bool,
}

impl Unpacker {
    pub fn new(input: &Input, packing: Packing, settings: &Settings) -> Result<Self> {
        let (mut reader, mut block) = (packing.reader(input)?, Vec::new());
        read_block(&mut reader, packing, &mut block)?;
        if block.starts_with(b"\xff\xfe\0\0") {
            return Err(misnamed("CSV", &block));
        }
        let decoder = encoding_of(&block, settings).new_decoder_with_bom_removal();
        Ok(Self { packing, reader, decoder, block, text: Vec::new(), has_ended: false })
    }

    /// The name of the encoding that the text was in.
    pub fn encoding(&self) -> &'static str {
        self.decoder.encoding().name()
    }

    pub fn next_block(&mut self) -> Result<Option<&[u8]>> {
        if self.has_ended {
            return Ok(None);
        }
        self.has_ended = self.block.is_empty();
        let (mut rest, mut len) = (&self.block[..], 0);
        loop {
            self.text.resize(self.text.len().max(len + BUFFER + 1), 0);
            let room = &mut self.text[len..len + BUFFER];
            let (result, read, written) =
                self.decoder.decode_to_utf8_without_replacement(rest, room, self.has_ended);
            (rest, len) = (&rest[read..], len + written);
            match result {
                DecoderResult::InputEmpty => break,
                DecoderResult::OutputFull => {}
                DecoderResult::Malformed(..) => {
                    self.text[len] = 0xff;
                    len += 1;
                }
            }
        }
        read_block(&mut self.reader, self.packing, &mut self.block)?;
        Ok(Some(&self.text[..len]))
    }
}

fn read_block(reader: &mut impl Read, packing: Packing, block: &mut Vec<u8>) -> Result<()> {
    block.clear();
    let read = reader.take(BUFFER as u64).read_to_end(block);
    read.map(drop).map_err(|error| library_fault(packing.name(), &error))
}
