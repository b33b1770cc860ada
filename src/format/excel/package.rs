//! Checks a workbook that is a ZIP archive of parts, before any is parsed.
//!
//! `calamine` holds some parts in memory whatever their size, and stops reading others short of their checksums.
//! The archive's reader fails at a part that is longer than it states, so the stated sizes can be trusted.

use std::io::Read;

use quick_xml::events::Event;

use super::xml::{self, Xml};
use super::{FORMAT, past_limit};
use crate::error::{Fault, Result, excerpt};
use crate::model::{SheetOutlet, Zip, check_unpacked, library_fault, zip_fault};

const MIB: u64 = 1 << 20;
/// The parts that are held in memory, by how their names end, with the most MiB that each may have.
const HELD_PARTS: &[(&str, u64)] = &[
    ("sharedstrings.xml", 256),
    ("sharedstrings.bin", 256),
    (STYLES, 64),
    ("styles.bin", 64),
    ("workbook.xml", 64),
    ("workbook.bin", 64),
    ("theme1.xml", 16),
    ("manifest.xml", 16),
    (".rels", 16),
];
const STYLES: &str = "styles.xml";
/// A held part of more than a MiB may unpack to this many times its packed size.
const MOST_HELD_EXPANSION: u64 = 200;
/// An XML parser holds each tag and each text whole.
const LONGEST_XML_TEXT: usize = 16 << 20;
const MOST_STYLE_MEMORY: u64 = 256 * MIB;
/// About what a font, a fill, a border or a format of cells takes in memory, without its texts.
const STYLE_WEIGHT: u64 = 400;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Xlsx,
    Xlsb,
    Ods,
}

impl Kind {
    pub fn of(archive: &Zip) -> Result<Self> {
        let has = |end: &str| {
            archive.file_names_raw().any(|path| path.to_ascii_lowercase().ends_with(end.as_bytes()))
        };
        if has("workbook.bin") {
            Ok(Self::Xlsb)
        } else if has("_rels/.rels") || has("_rels\\.rels") {
            Ok(Self::Xlsx)
        } else if archive.index_for_name("content.xml").is_some() {
            Ok(Self::Ods)
        } else if has("encrypted-package") {
            Err(Fault::Encrypted)
        } else {
            Err(Fault::Misnamed { expected: FORMAT, found: "it is a ZIP archive of other files".into() })
        }
    }
}

pub(super) struct Part {
    index: usize,
    /// In lower case.
    name: String,
}

pub(super) async fn check(archive: &mut Zip, file_len: u64, kind: Kind, outlet: &SheetOutlet) -> Result<()> {
    let parts = parts_within_limits(archive, file_len)?;
    if kind == Kind::Ods && is_encrypted_ods(archive)? {
        return Err(Fault::Encrypted);
    }
    for part in parts {
        let file = archive.by_index(part.index).map_err(|error| zip_fault(FORMAT, &error))?;
        read_through(file, !part.name.ends_with(".bin"), outlet).await?;
        if kind == Kind::Xlsx && part.name.ends_with(STYLES) {
            check_styles(archive.by_index(part.index).map_err(|error| zip_fault(FORMAT, &error))?)?;
        }
    }
    Ok(())
}

/// The parts that can hold cells or what they refer to, as pictures cannot.
pub(super) fn parts_within_limits(archive: &Zip, file_len: u64) -> Result<Vec<Part>> {
    let (mut parts, mut total) = (Vec::new(), 0_u64);
    for index in 0..archive.len() {
        let entry = archive.by_index_data(index).map_err(|error| zip_fault(FORMAT, &error))?;
        if entry.encrypted() {
            return Err(Fault::Encrypted);
        }
        let name = String::from_utf8_lossy(entry.name_raw()).to_lowercase();
        let most_mib = HELD_PARTS.iter().find(|(end, _)| name.ends_with(end)).map(|&(_, mib)| mib);
        if let Some(mib) = most_mib {
            let by_ratio = entry.compressed_size().min(file_len).saturating_mul(MOST_HELD_EXPANSION);
            if entry.size() > by_ratio.clamp(MIB, mib * MIB) {
                let what = format!("the workbook's part {}", excerpt(entry.name_raw()));
                return Err(past_limit(
                    &what,
                    format!("{mib} MiB and {MOST_HELD_EXPANSION} times its packed size"),
                ));
            }
        }
        total = total.saturating_add(entry.size());
        if [".xml", ".bin", ".rels"].iter().any(|end| name.ends_with(end)) {
            parts.push(Part { index, name });
        }
    }
    check_unpacked(file_len, total)?;
    Ok(parts)
}

/// Reads a part to its end, where the archive's reader compares its checksum.
async fn read_through(mut part: impl Read, is_xml: bool, outlet: &SheetOutlet) -> Result<()> {
    let (mut block, mut since_tag) = (Vec::new(), 0);
    loop {
        block.clear();
        if part.by_ref().take(MIB).read_to_end(&mut block).map_err(|error| library_fault(FORMAT, &error))?
            == 0
        {
            return Ok(());
        }
        since_tag = memchr::memrchr(b'<', &block).map_or(since_tag + block.len(), |at| block.len() - at);
        if is_xml && since_tag > LONGEST_XML_TEXT {
            return Err(past_limit("a text in the workbook", format!("{} MiB", LONGEST_XML_TEXT >> 20)));
        }
        outlet.pause().await;
    }
}

/// Each format of cells is given its own copy of a font's name and of a number format.
fn check_styles(part: impl Read) -> Result<()> {
    let mut xml = Xml::new(part);
    let (mut styles, mut longest) = (0, 0);
    loop {
        match xml.next()?.0 {
            Event::Start(element) => {
                styles +=
                    u64::from(matches!(element.local_name().as_ref(), "xf" | "font" | "fill" | "border"));
                let texts = xml::attributes(&element, ["val", "formatCode"])?;
                longest = texts.iter().flatten().map(String::len).fold(longest, usize::max);
            }
            Event::Eof => return Ok(()),
            _ => {}
        }
        if styles * (STYLE_WEIGHT + 2 * longest as u64) > MOST_STYLE_MEMORY {
            let limit = format!("{} MiB", MOST_STYLE_MEMORY / MIB);
            return Err(past_limit("the memory that the workbook's styles take", limit));
        }
    }
}

fn is_encrypted_ods(archive: &mut Zip) -> Result<bool> {
    let Some(index) = archive.index_for_name("META-INF/manifest.xml") else { return Ok(false) };
    let mut manifest = Vec::new();
    let mut part = archive.by_index(index).map_err(|error| zip_fault(FORMAT, &error))?;
    part.read_to_end(&mut manifest).map_err(|error| library_fault(FORMAT, &error))?;
    Ok(memchr::memmem::find(&manifest, b":encryption-data").is_some())
}
