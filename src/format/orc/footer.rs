//! Checks an ORC footer before the library reads it. The library follows types by recursion, so
//! types that nest too deeply, or in a circle, would overflow the stack and end the process.

use std::io::Read;

use bytes::Bytes;
use orc_rust::compression::{Compression, Decompressor};
use orc_rust::proto::{self, r#type::Kind};
use prost::Message;

use super::{damaged, fault};
use crate::error::{Fault, Result};
use crate::format::input::{Input, misnamed};
use crate::format::table::check_outline;

const MOST_FOOTER_BYTES: u64 = 256 << 20;

/// The field of a footer that only an encrypted file has.
#[derive(Clone, PartialEq, Message)]
struct Encryption {
    #[prost(bytes = "vec", optional, tag = "10")]
    keys: Option<Vec<u8>>,
}

pub(super) fn check(input: &Input) -> Result<()> {
    let start = input.read(0..32)?;
    if !start.starts_with(b"ORC") {
        return Err(misnamed("ORC", &start));
    }
    let cut_short = || damaged("it has no footer, as when it is still being written");
    let before = |end: u64, len: u64| input.read(end.checked_sub(len).ok_or_else(cut_short)?..end);
    let end = input.len() - 1;
    let postscript = before(end, input.read(end..end + 1)?[0].into())?;
    let end = end - postscript.len() as u64;
    let postscript = proto::PostScript::decode(&postscript[..]).map_err(|_| cut_short())?;
    let stored = before(end, postscript.footer_length.ok_or_else(cut_short)?)?;
    // A chunk's header has 23 bits for its length.
    if postscript.compression_block_size() > 1 << 23 {
        return Err(damaged("its compression blocks are too large"));
    }
    let mut footer = Vec::new();
    let decompressor = Decompressor::new(stored.into(), compression_of(&postscript)?, Vec::new());
    decompressor.take(MOST_FOOTER_BYTES).read_to_end(&mut footer).map_err(fault)?;
    if Encryption::decode(&footer[..]).map_err(fault)?.keys.is_some() {
        return Err(Fault::Encrypted);
    }
    check_outline(&outline(&proto::Footer::decode(&footer[..]).map_err(fault)?.types)?)
}

/// The number of children of each node of the Parquet schema that `types` would become.
fn outline(types: &[proto::Type]) -> Result<Vec<u64>> {
    let (mut outline, mut pending, mut next) = (Vec::new(), vec![0], 0);
    while let Some(at) = pending.pop() {
        // The format numbers types in depth-first order, which rules out circles.
        let kind = types.get(at as usize).filter(|_| at == next);
        let kind = kind.ok_or_else(|| damaged("its types do not form a tree"))?;
        next += 1;
        outline.extend(matches!(kind.kind(), Kind::List | Kind::Map).then_some(1));
        outline.push(kind.subtypes.len() as u64);
        pending.extend(kind.subtypes.iter().rev());
    }
    Ok(outline)
}

/// The library makes a `Compression` only while it reads a file, so it is given the tail of an
/// empty one with the same codec.
fn compression_of(postscript: &proto::PostScript) -> Result<Option<Compression>> {
    if postscript.compression() == proto::CompressionKind::None {
        return Ok(None);
    }
    let root = proto::Type { kind: Some(Kind::Struct.into()), ..Default::default() };
    let footer = proto::Footer { types: vec![root], ..Default::default() }.encode_to_vec();
    let stored_as_is = (footer.len() as u32) << 1 | 1;
    let mut file = [&stored_as_is.to_le_bytes()[..3], &footer].concat();
    let postscript = proto::PostScript {
        footer_length: Some(file.len() as u64),
        metadata_length: Some(0),
        compression: postscript.compression,
        compression_block_size: postscript.compression_block_size,
        ..Default::default()
    };
    file.extend(postscript.encode_to_vec());
    file.push(postscript.encoded_len() as u8);
    let metadata = orc_rust::reader::metadata::read_metadata(&mut Bytes::from(file));
    Ok(metadata.map_err(fault)?.compression())
}
