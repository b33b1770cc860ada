//! Workbooks that are spelled out part by part, for what no library would write.

use std::io::{Cursor, Write};

use zip::ZipWriter;
use zip::write::SimpleFileOptions;

pub fn zip(parts: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in parts {
        archive.start_file(*name, SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn relationship(kind: &str, target: &str) -> Vec<u8> {
    let kind = format!("http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}");
    format!(r#"<Relationships><Relationship Id="r1" Type="{kind}" Target="{target}"/></Relationships>"#)
        .into()
}

/// One sheet, named `s`, of these rows.
pub fn xlsx(rows: &str, more_parts: &[(&str, &[u8])]) -> Vec<u8> {
    let sheet = format!("<worksheet><sheetData>{rows}</sheetData></worksheet>");
    let parts: [(&str, &[u8]); 4] = [
        ("_rels/.rels", &relationship("officeDocument", "xl/workbook.xml")),
        ("xl/_rels/workbook.xml.rels", &relationship("worksheet", "worksheets/sheet1.xml")),
        ("xl/workbook.xml", br#"<workbook><sheets><sheet name="s" r:id="r1"/></sheets></workbook>"#),
        ("xl/worksheets/sheet1.xml", sheet.as_bytes()),
    ];
    zip(&[&parts, more_parts].concat())
}

/// One sheet, named `s`, of these rows.
pub fn ods(rows: &str) -> Vec<u8> {
    let table = format!(r#"<table name="s">{rows}</table>"#);
    let content =
        format!("<document-content><body><spreadsheet>{table}</spreadsheet></body></document-content>");
    zip(&[("content.xml", content.as_bytes())])
}

pub fn compound_file(name: &str, bytes: &[u8]) -> Vec<u8> {
    let mut file = cfb::CompoundFile::create(Cursor::new(Vec::new())).unwrap();
    file.create_stream(name).unwrap().write_all(bytes).unwrap();
    file.into_inner().into_inner()
}

pub fn xls_record(kind: u16, body: &[u8]) -> Vec<u8> {
    [&kind.to_le_bytes(), &(body.len() as u16).to_le_bytes(), body].concat()
}

/// One sheet, named `s`, with a cell at each of `positions`. All share one text, of at least 8,000 characters.
pub fn xls_of_one_text(len: u16, positions: impl Iterator<Item = (u16, u16)>) -> Vec<u8> {
    let (begin, end) = (xls_record(0x809, &[0, 6, 0, 0]), xls_record(0xa, &[]));
    let mut strings = Vec::new();
    for (at, piece) in vec![b'x'; len.into()].chunks(8000).enumerate() {
        strings.extend(match at {
            0 => xls_record(0xfc, &[&[0xff; 8][..], &len.to_le_bytes(), &[0], piece].concat()),
            _ => xls_record(0x3c, &[&[0], piece].concat()),
        });
    }
    let sheet =
        |start: usize| xls_record(0x85, &[&(start as u32).to_le_bytes()[..], b"\0\0\x01\0s"].concat());
    let globals = |start| [&begin[..], &sheet(start), &strings, &end].concat();
    let cell = |(row, column): (u16, u16)| {
        xls_record(0xfd, &[&row.to_le_bytes()[..], &column.to_le_bytes(), &[0; 6]].concat())
    };
    let cells: Vec<u8> = positions.flat_map(cell).collect();
    compound_file("Workbook", &[&globals(globals(0).len())[..], &begin, &cells, &end].concat())
}
