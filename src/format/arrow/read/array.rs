//! Loads the arrays of a record batch or a dictionary.
//!
//! An uncompressed buffer of a record batch stays in the file and is read through a window, so a batch of any
//! size takes little memory. Other buffers are held whole.

use std::io::Read;
use std::ops::Range;

use arrow_ipc as ipc;
use bytes::Bytes;

use super::buffer::Buffer;
use super::messages::{Message, batch_in, parse, read_metadata};
use super::schema::{Form, Items, Node};
use super::values::Primitive;
use crate::error::{Fault, Result};
use crate::format::arrow::damaged;
use crate::model::Input;

/// What is held at most of one record batch, and of the dictionaries that are in use together.
pub(super) const MAX_HELD: u64 = 1 << 30;
/// A body this small is read at once.
const SMALL_BODY: u64 = 1 << 20;

pub(super) struct Array {
    pub len: u64,
    /// There is one only if some slot is null.
    pub validity: Option<Buffer>,
    pub buffers: Vec<Buffer>,
    pub children: Vec<Array>,
}

impl Array {
    /// One with no slots, and so with no need of buffers.
    pub fn empty(node: &Node) -> Self {
        Self {
            len: 0,
            validity: None,
            buffers: Vec::new(),
            children: node.children.iter().map(Self::empty).collect(),
        }
    }

    /// The bytes that it holds now.
    pub fn weight(&self) -> usize {
        let buffers = self.validity.iter().chain(&self.buffers).map(Buffer::weight);
        buffers.chain(self.children.iter().map(Self::weight)).sum()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    InOrder,
    /// As for a dictionary. Everything is held.
    Random,
}

/// An array for each of `nodes`. Whatever is held of them comes out of `room`.
pub(super) fn load(
    input: &Input,
    message: &Message,
    nodes: &[Node],
    access: Access,
    room: &mut u64,
) -> Result<Vec<Array>> {
    let metadata = read_metadata(input, message.metadata.clone())?;
    let parsed = parse(&metadata)?;
    let batch = batch_in(parsed)?;
    let body_len = message.body.end - message.body.start;
    let places = batch.buffers().into_iter().flatten().map(|buffer| {
        let start = buffer.offset() as u64;
        let end = start.checked_add(buffer.length() as u64).filter(|&end| end <= body_len);
        Ok(start..end.ok_or_else(|| damaged("a buffer lies outside its record batch"))?)
    });
    let places: Vec<Range<u64>> = places.collect::<Result<_>>()?;

    let buffers: Vec<Buffer> = if let Some(compression) = batch.compression() {
        unpack_all(input, message.body.start, &places, compression.codec(), room)?
    } else if access == Access::Random || body_len <= SMALL_BODY {
        take_room(room, body_len)?;
        let body = Bytes::from(input.read(message.body.clone())?);
        places
            .iter()
            .map(|place| Buffer::held(body.slice(place.start as usize..place.end as usize)))
            .collect()
    } else {
        let in_file = |place: &Range<u64>| message.body.start + place.start..message.body.start + place.end;
        places.iter().map(|place| Buffer::windowed(input, in_file(place), places.len())).collect()
    };

    let mut parts = Parts {
        nodes: batch.nodes().into_iter().flatten().copied().collect::<Vec<_>>().into_iter(),
        buffers: buffers.into_iter(),
        data_counts: batch.variadicBufferCounts().into_iter().flatten().collect::<Vec<_>>().into_iter(),
        unions_have_validity: parsed.version() == ipc::MetadataVersion::V4,
    };
    let arrays = nodes.iter().map(|node| parts.array(node)).collect::<Option<Vec<_>>>();
    let is_used_up = parts.nodes.len() == 0 && parts.buffers.len() == 0;
    let arrays = arrays.filter(|arrays| is_used_up && arrays.iter().all(|array| array.len == message.rows));
    arrays.ok_or_else(|| damaged("a record batch does not match the schema"))
}

fn take_room(room: &mut u64, bytes: u64) -> Result<()> {
    *room = room.checked_sub(bytes).ok_or_else(|| Fault::Limit {
        what: "the unpacked size of a compressed record batch, or of the dictionaries of one,".into(),
        limit: "1 GiB".into(),
    })?;
    Ok(())
}

/// Each buffer starts with its unpacked length. All of those are checked before the first is unpacked.
fn unpack_all(
    input: &Input,
    body: u64,
    places: &[Range<u64>],
    codec: ipc::CompressionType,
    room: &mut u64,
) -> Result<Vec<Buffer>> {
    /// In place of a length, for a buffer that compression would not have made smaller.
    const NOT_PACKED: u64 = u64::MAX;
    let mut lengths = Vec::new();
    for place in places {
        let mut len = [0; 8];
        match place.end - place.start {
            0 => {}
            1..8 => return Err(damaged("a compressed buffer is too short")),
            _ => input.fill(body + place.start, &mut len)?,
        }
        let len = u64::from_le_bytes(len);
        take_room(room, (place.end - place.start).max(if len == NOT_PACKED { 0 } else { len }))?;
        lengths.push(len);
    }
    let buffers = places.iter().zip(lengths).map(|(place, len)| {
        let stored = input.read(body + place.start + 8..body + place.end)?;
        let bytes = if len == NOT_PACKED { stored } else { unpack(&stored, len, codec)? };
        Ok(Buffer::held(bytes.into()))
    });
    buffers.collect()
}

fn unpack(stored: &[u8], len: u64, codec: ipc::CompressionType) -> Result<Vec<u8>> {
    if len == 0 {
        return Ok(Vec::new());
    }
    // Past this, memory is taken only as the bytes come, so a false length costs nothing.
    let mut bytes = Vec::with_capacity(len.min(16 * stored.len() as u64) as usize);
    let read = match codec {
        ipc::CompressionType::LZ4_FRAME => {
            lz4_flex::frame::FrameDecoder::new(stored).take(len + 1).read_to_end(&mut bytes)
        }
        ipc::CompressionType::ZSTD => zstd::Decoder::with_buffer(stored)
            .and_then(|decoder| decoder.take(len + 1).read_to_end(&mut bytes)),
        ipc::CompressionType(other) => return Err(damaged(format_args!("it has the unknown codec {other}"))),
    };
    match read {
        Ok(count) if count as u64 == len => Ok(bytes),
        Ok(_) => Err(damaged("a buffer unpacks to another length than it states")),
        Err(cause) => Err(damaged(format_args!("a buffer cannot be unpacked: {cause}"))),
    }
}

/// What a record batch lists, in the order of its schema, depth first.
struct Parts {
    nodes: std::vec::IntoIter<ipc::FieldNode>,
    buffers: std::vec::IntoIter<Buffer>,
    /// For each array of views, the number of buffers that they point into.
    data_counts: std::vec::IntoIter<i64>,
    unions_have_validity: bool,
}

impl Parts {
    fn array(&mut self, node: &Node) -> Option<Array> {
        let counts = self.nodes.next()?;
        let (has_validity, count) = match &node.form {
            Form::Null | Form::RunEnd(_) => (false, 0),
            Form::Union { is_dense, .. } => (self.unions_have_validity, 1 + usize::from(*is_dense)),
            Form::Struct | Form::List(Items::Fixed(_)) => (true, 0),
            Form::Primitive(Primitive::Offsets(_)) | Form::List(Items::OffsetsAndSizes(_)) => (true, 2),
            Form::Primitive(Primitive::Views) => (true, 1 + usize::try_from(self.data_counts.next()?).ok()?),
            Form::Primitive(_) | Form::List(Items::Offsets(_)) | Form::Map | Form::Dictionary { .. } => {
                (true, 1)
            }
        };
        let validity = if has_validity { Some(self.buffers.next()?) } else { None };
        let buffers = (0..count).map(|_| self.buffers.next()).collect::<Option<_>>()?;
        let children = if matches!(node.form, Form::Dictionary { .. }) { &[][..] } else { &node.children };
        Some(Array {
            len: counts.length().try_into().ok()?,
            validity: validity.filter(|_| counts.null_count() != 0),
            buffers,
            children: children.iter().map(|child| self.array(child)).collect::<Option<_>>()?,
        })
    }
}
