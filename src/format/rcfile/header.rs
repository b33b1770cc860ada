//! The header of a file: its codec, its number of columns, and the marker that recurs between its records.

use serde::{Deserialize, Serialize};

use super::codec::Codec;
use super::{NAME, bytes, damaged};
use crate::error::{Fault, Result, excerpt};
use crate::model::{Input, MAX_COLUMNS, misnamed};

pub(super) const MAGIC: &[u8] = b"RCF\x01";
/// The header of a SequenceFile, up to the end of the class of its keys.
pub(super) const OLD_MAGIC: &[u8] = b"SEQ\x06\x2dorg.apache.hadoop.hive.ql.io.RCFile$KeyBuffer";
const COLUMNS_KEY: &[u8] = b"hive.io.rcfile.column.number";
/// Writers may add metadata of their own.
const MAX_HEADER: u64 = 1 << 20;
const USUAL_HEADER: u64 = 4 << 10;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Header {
    pub codec: Codec,
    pub columns: usize,
    pub sync: [u8; 16],
    pub len: u64,
}

impl Header {
    pub fn read(input: &Input) -> Result<Self> {
        Self::parse(&input.read(0..USUAL_HEADER)?).or_else(|_| Self::parse(&input.read(0..MAX_HEADER)?))
    }

    fn parse(start: &[u8]) -> Result<Self> {
        let (mut rest, is_old) = match (start.strip_prefix(MAGIC), start.strip_prefix(OLD_MAGIC)) {
            (Some(rest), _) => (rest, false),
            (_, Some(rest)) => (rest, true),
            _ => return Err(other_kind(start)),
        };
        let parts = Parts::take(&mut rest, is_old);
        let Parts { codec, columns, sync } =
            parts.ok_or_else(|| damaged("its header is cut short or malformed"))?;
        let columns = columns.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
        let columns = match columns {
            Some(columns @ 1..=MAX_COLUMNS) => columns,
            Some(0) | None => return Err(damaged("its header gives no number of columns")),
            Some(_) => {
                return Err(Fault::Limit {
                    what: "the number of columns".into(),
                    limit: MAX_COLUMNS.to_string(),
                });
            }
        };
        let codec = codec.map_or(Ok(Codec::None), Codec::of)?;
        Ok(Self { codec, columns, sync, len: (start.len() - rest.len()) as u64 })
    }
}

/// What follows the magic bytes.
struct Parts<'a> {
    codec: Option<&'a [u8]>,
    columns: Option<&'a [u8]>,
    sync: [u8; 16],
}

impl<'a> Parts<'a> {
    fn take(rest: &mut &'a [u8], is_old: bool) -> Option<Self> {
        if is_old {
            let _class_of_values = bytes::string(rest)?;
        }
        let is_compressed = bytes::flag(rest)?;
        // A SequenceFile's flag for compression in blocks, which an RCFile never sets.
        if is_old && bytes::flag(rest)? {
            return None;
        }
        let codec = if is_compressed { Some(bytes::string(rest)?) } else { None };
        let mut columns = None;
        for _ in 0..bytes::length(rest)? {
            let (key, value) = (bytes::string(rest)?, bytes::string(rest)?);
            if key == COLUMNS_KEY {
                columns = Some(value);
            }
        }
        Some(Self { codec, columns, sync: bytes::array(rest)? })
    }
}

fn other_kind(start: &[u8]) -> Fault {
    if !start.is_empty() && (MAGIC.starts_with(start) || OLD_MAGIC.starts_with(start)) {
        return damaged("its header is cut short");
    }
    let [b'S', b'E', b'Q', 1..=6, rest @ ..] = start else {
        return misnamed(NAME, start);
    };
    let keys = excerpt(bytes::string(&mut &*rest).unwrap_or_default());
    Fault::Misnamed {
        expected: NAME,
        found: format!("it is a Hadoop SequenceFile, with keys of the class \"{keys}\""),
    }
}
