//! A ZIP archive that holds one table.

use std::io::{self, BufReader, Read};

use flate2::CrcReader;
use zip::CompressionMethod;

use super::BUFFER;
use crate::error::{Fault, Result, excerpt};
use crate::model::{Input, Zip, check_unpacked, open_zip, zip_fault};

const FORMAT: &str = "ZIP";

/// Whether an entry is a folder, or something that an archiver or a file manager put beside the user's files.
fn is_clutter(path: &[u8]) -> bool {
    let is_hidden =
        |part: &[u8]| part == b"__MACOSX" || (part.starts_with(b".") && !matches!(part, b"." | b".."));
    base_name(path).is_empty() || path.split(is_separator).any(is_hidden)
}

/// Some archivers for Windows write backslashes.
fn is_separator(byte: &u8) -> bool {
    matches!(byte, b'/' | b'\\')
}

fn base_name(path: &[u8]) -> &[u8] {
    path.rsplit(is_separator).next().unwrap_or(path)
}

/// The index and the path of the one file.
fn only_file(archive: &Zip) -> Result<(usize, &[u8])> {
    let files: Vec<_> = archive.file_names_raw().enumerate().filter(|(_, path)| !is_clutter(path)).collect();
    let found = match files[..] {
        // The library lists only the last of the files that share a name.
        [_] if archive.has_duplicate_names() => "it holds several files of one name; unpack it first".into(),
        [file] => return Ok(file),
        [] => "it holds no file".into(),
        [(_, first), (_, second), ..] => format!(
            "it holds {} files, first \"{}\" and \"{}\"; unpack it first",
            files.len(),
            excerpt(first),
            excerpt(second)
        ),
    };
    Err(Fault::Misnamed { expected: "one-table ZIP", found })
}

pub(super) fn member_name(input: &Input) -> Result<Vec<u8>> {
    Ok(base_name(only_file(&open_zip(input, FORMAT)?)?.1).to_vec())
}

/// The library's own reader of a file borrows the archive, and so could not be returned.
pub(super) fn reader(input: &Input) -> Result<Box<dyn Read + Send>> {
    let mut archive = open_zip(input, FORMAT)?;
    let (index, _) = only_file(&archive)?;
    let file = archive.by_index_raw(index).map_err(|error| zip_fault(FORMAT, &error))?;
    if file.encrypted() {
        return Err(Fault::Encrypted);
    }
    check_unpacked(input.len(), file.size())?;
    let start = file.data_start().ok_or_else(|| Fault::damaged(FORMAT, "its file has no data"))?;
    let stored = BufReader::with_capacity(BUFFER, input.stream(start).take(file.compressed_size()));
    let bytes: Box<dyn Read + Send> = match file.compression() {
        CompressionMethod::STORE => Box::new(stored),
        CompressionMethod::DEFLATE => Box::new(flate2::bufread::DeflateDecoder::new(stored)),
        CompressionMethod::BZIP2 => Box::new(bzip2::bufread::BzDecoder::new(stored)),
        other => {
            let found = format!("its method, {other}, is not store, deflate or bzip2; unpack it first");
            return Err(Fault::Misnamed { expected: "supported ZIP", found });
        }
    };
    Ok(Box::new(Member { bytes: CrcReader::new(bytes), left: file.size(), checksum: file.crc32() }))
}

/// Holds a file to the length and the checksum that the archive states for it.
struct Member {
    bytes: CrcReader<Box<dyn Read + Send>>,
    left: u64,
    checksum: u32,
}

impl Read for Member {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(buffer)?;
        let left = self.left.checked_sub(count as u64);
        self.left = left.ok_or_else(|| io::Error::other("its file is longer than it states"))?;
        let has_ended = count == 0 && !buffer.is_empty();
        if has_ended && (self.left > 0 || self.bytes.crc().sum() != self.checksum) {
            return Err(io::Error::other("its file does not match its checksum"));
        }
        Ok(count)
    }
}
