//! Checks an ORC footer before the library reads it. The library follows types by recursion, so
//! types that nest too deeply, or in a circle, would overflow the stack and end the process.

use std::collections::BTreeMap;
use std::io::Read;

use bytes::Bytes;
use orc_rust::compression::{Compression, Decompressor};
use orc_rust::proto::{self, r#type::Kind};
use prost::Message;

use super::{damaged, fault};
use crate::error::{Fault, Result};
use crate::format::input::{Input, misnamed};
use crate::format::table::check_outline;

const MOST_INFLATED_BYTES: u64 = 256 << 20;

/// The field of a footer that only an encrypted file has.
#[derive(Clone, PartialEq, Message)]
struct Encryption {
    #[prost(bytes = "vec", optional, tag = "10")]
    keys: Option<Vec<u8>>,
}

/// Returns the leaf of each timestamp column, by the column's number.
pub(super) fn check(input: &Input) -> Result<BTreeMap<u32, usize>> {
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
    let footer = inflate(stored.into(), compression_of(&postscript)?)?;
    if Encryption::decode(&footer[..]).map_err(fault)?.keys.is_some() {
        return Err(Fault::Encrypted);
    }
    let types = proto::Footer::decode(&footer[..]).map_err(fault)?.types;
    check_outline(&outline(&types)?)?;
    let is_group = |kind| matches!(kind, Kind::Struct | Kind::List | Kind::Map | Kind::Union);
    let leaves = (0..).zip(&types).filter(|(_, kind)| !is_group(kind.kind())).enumerate();
    let timestamps =
        leaves.filter(|(_, (_, kind))| matches!(kind.kind(), Kind::Timestamp | Kind::TimestampInstant));
    Ok(timestamps.map(|(leaf, (column, _))| (column, leaf)).collect())
}

pub(super) fn inflate(stored: Bytes, compression: Option<Compression>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let decompressor = Decompressor::new(stored, compression, Vec::new());
    decompressor.take(MOST_INFLATED_BYTES + 1).read_to_end(&mut bytes).map_err(fault)?;
    if bytes.len() as u64 > MOST_INFLATED_BYTES {
        return Err(damaged("a footer or a stream of timestamps is larger than 256 MiB"));
    }
    Ok(bytes)
}

/// `bytes` as a compressed stream whose chunks are all marked as not compressed.
pub(super) fn stored_as_is(bytes: &[u8]) -> Vec<u8> {
    let mut stream = Vec::new();
    for chunk in bytes.chunks(1 << 16) {
        stream.extend(&((chunk.len() as u32) << 1 | 1).to_le_bytes()[..3]);
        stream.extend(chunk);
    }
    stream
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
    let mut file = stored_as_is(&footer);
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
