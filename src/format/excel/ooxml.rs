//! `.xlsx` and `.xlsb`, whose cells `calamine` gives one at a time.

use std::collections::HashSet;
use std::io::BufReader;

use calamine::{Reader, Xlsb, Xlsx};
use quick_xml::events::Event;

use super::FORMAT;
use super::rows::Rows;
use super::sheets::SheetEntry;
use super::values::DateSystem;
use super::xml::{Xml, attributes, fault};
use crate::error::Result;
use crate::model::{Input, Stream, Zip, zip_fault};

pub(super) enum Workbook {
    Xlsx(Box<Xlsx<BufReader<Stream>>>),
    Xlsb(Box<Xlsb<BufReader<Stream>>>),
}

/// The sheets of cells in an `.xlsx` whose parts have the usual names. A lookup in a mount waits for this, and
/// `calamine` would first load every string.
pub(super) fn usual_sheet_names(archive: &mut Zip) -> Result<Option<Vec<String>>> {
    let [Some(links), Some(book)] =
        ["xl/_rels/workbook.xml.rels", "xl/workbook.xml"].map(|name| archive.index_for_name(name))
    else {
        return Ok(None);
    };
    let links = pairs(archive, links, "Relationship", ["Id", "Type"])?;
    let of_cells: HashSet<String> =
        links.into_iter().filter(|(_, kind)| kind.ends_with("/worksheet")).map(|(id, _)| id).collect();
    let sheets = pairs(archive, book, "sheet", ["id", "name"])?;
    Ok(Some(sheets.into_iter().filter(|(id, _)| of_cells.contains(id)).map(|(_, name)| name).collect()))
}

/// Two attributes of each `element` in a part.
fn pairs(archive: &mut Zip, part: usize, element: &str, names: [&str; 2]) -> Result<Vec<(String, String)>> {
    let mut xml = Xml::new(archive.by_index(part).map_err(|error| zip_fault(FORMAT, &error))?);
    let mut pairs = Vec::new();
    loop {
        match xml.next()?.0 {
            Event::Start(found) if found.local_name().as_ref() == element => {
                let [first, second] = attributes(&found, names)?;
                pairs.extend(first.zip(second));
            }
            Event::Eof => return Ok(pairs),
            _ => {}
        }
    }
}

impl Workbook {
    pub fn open_xlsx(input: &Input) -> Result<Self> {
        Ok(Self::Xlsx(Xlsx::new(BufReader::new(input.stream(0))).map_err(fault)?.into()))
    }

    pub fn open_xlsb(input: &Input) -> Result<Self> {
        Ok(Self::Xlsb(Xlsb::new(BufReader::new(input.stream(0))).map_err(fault)?.into()))
    }

    pub fn sheets(&self) -> Vec<SheetEntry> {
        SheetEntry::all_of(match self {
            Self::Xlsx(book) => book.sheets_metadata(),
            Self::Xlsb(book) => book.sheets_metadata(),
        })
    }

    pub async fn read(self, sheet: &str, rows: &mut Rows) -> Result<()> {
        match self {
            Self::Xlsx(mut book) => {
                rows.date_system = DateSystem::new(book.has_1904_epoch());
                let mut cells = book.worksheet_cells_reader(sheet).map_err(fault)?;
                while let Some(cell) = cells.next_cell_with_formula_metadata().map_err(fault)? {
                    rows.put(cell.pos.into(), &cell.value, cell.formula.is_some()).await?;
                }
            }
            Self::Xlsb(mut book) => {
                rows.date_system = DateSystem::new(book.has_1904_epoch());
                let mut cells = book.worksheet_cells_reader(sheet).map_err(fault)?;
                // The record of a formula always holds a value.
                while let Some(cell) = cells.next_cell().map_err(fault)? {
                    rows.put(cell.get_position().into(), cell.get_value(), false).await?;
                }
            }
        }
        Ok(())
    }
}
