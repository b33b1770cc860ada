//! The events of a part that is XML.

use std::io::{BufReader, Read};

use quick_xml::XmlVersion;
use quick_xml::events::{BytesStart, Event};

use super::{FORMAT, past_limit};
use crate::error::{Fault, Result};
use crate::model::library_fault;

const MOST_DEPTH: usize = 256;

pub(super) struct Xml<R> {
    reader: quick_xml::Reader<BufReader<R>>,
    buffer: Vec<u8>,
    /// The elements that are open.
    depth: usize,
}

impl<R: Read> Xml<R> {
    pub fn new(part: R) -> Self {
        let mut reader = quick_xml::Reader::from_reader(BufReader::new(part));
        reader.config_mut().expand_empty_elements = true;
        Self { reader, buffer: Vec::new(), depth: 0 }
    }

    /// The next event, and the number of elements that are open after it. Every element has a start and an end.
    pub fn next(&mut self) -> Result<(Event<'_>, usize)> {
        self.buffer.clear();
        let event = self.reader.read_event_into(&mut self.buffer).map_err(fault)?;
        match event {
            Event::Start(_) if self.depth == MOST_DEPTH => {
                return Err(past_limit("the nesting of the workbook's XML", format!("{MOST_DEPTH} levels")));
            }
            Event::Start(_) => self.depth += 1,
            Event::End(_) => self.depth = self.depth.saturating_sub(1),
            Event::Eof if self.depth > 0 => return Err(Fault::damaged(FORMAT, "its XML ends too soon")),
            _ => {}
        }
        Ok((event, self.depth))
    }
}

/// The values of the attributes with these names, whatever their prefixes. Of two with one name, the last counts.
pub(super) fn attributes<const N: usize>(
    element: &BytesStart,
    names: [&str; N],
) -> Result<[Option<String>; N]> {
    let mut values = [const { None }; N];
    for attribute in element.attributes().with_checks(false) {
        let attribute = attribute.map_err(fault)?;
        if let Some(at) = names.iter().position(|name| *name == attribute.key.local_name().as_ref()) {
            values[at] =
                Some(attribute.normalized_value(XmlVersion::Implicit1_0).map_err(fault)?.into_owned());
        }
    }
    Ok(values)
}

pub(super) fn fault(error: impl std::error::Error + 'static) -> Fault {
    library_fault(FORMAT, &error)
}
