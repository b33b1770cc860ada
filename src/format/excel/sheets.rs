//! The sheets of a workbook, and which one is read.

use calamine::{SheetType, SheetVisible};

use super::FORMAT;
use crate::error::{Fault, Result, counted, excerpt};

/// A message names this many sheets, and counts the rest.
const MOST_LISTED: usize = 30;

/// A sheet of cells, as a chart is not.
pub(super) struct SheetEntry {
    /// Its place among the sheets of all kinds.
    pub index: usize,
    pub name: String,
    pub is_visible: bool,
}

impl SheetEntry {
    pub fn all_of(sheets: &[calamine::Sheet]) -> Vec<Self> {
        let of_cells = sheets.iter().enumerate().filter(|(_, sheet)| sheet.typ == SheetType::WorkSheet);
        let entry = |(index, sheet): (usize, &calamine::Sheet)| Self {
            index,
            name: sheet.name.clone(),
            is_visible: sheet.visible == SheetVisible::Visible,
        };
        of_cells.map(entry).collect()
    }

    fn shown(&self) -> String {
        format!("\"{}\"{}", excerpt(self.name.as_bytes()), if self.is_visible { "" } else { " (hidden)" })
    }
}

fn listed(sheets: &[SheetEntry]) -> String {
    let mut names: Vec<String> = sheets.iter().take(MOST_LISTED).map(SheetEntry::shown).collect();
    if sheets.len() > MOST_LISTED {
        names.push(format!("and {} more", sheets.len() - MOST_LISTED));
    }
    names.join(", ")
}

/// The sheet that is `wanted`, in any letter case, or else the first visible one, with a note if there are more.
pub(super) fn choose<'a>(
    sheets: &'a [SheetEntry],
    wanted: Option<&str>,
) -> Result<(&'a SheetEntry, Option<String>)> {
    let first = sheets.first().ok_or_else(|| Fault::damaged(FORMAT, "it has no sheet of cells"))?;
    let Some(wanted) = wanted else {
        let chosen = sheets.iter().find(|sheet| sheet.is_visible).unwrap_or(first);
        let count = counted(sheets.len() as u64, "sheet");
        let note =
            format!("read {} of {count}; to read another, set sheet: {}", chosen.shown(), listed(sheets));
        return Ok((chosen, (sheets.len() > 1).then_some(note)));
    };
    let exact = sheets.iter().find(|sheet| sheet.name == wanted);
    match exact.or_else(|| sheets.iter().find(|sheet| sheet.name.to_lowercase() == wanted.to_lowercase())) {
        Some(chosen) => Ok((chosen, None)),
        None => Err(Fault::Settings(format!(
            "the workbook has no sheet \"{}\"; set sheet to one of {}",
            excerpt(wanted.as_bytes()),
            listed(sheets)
        ))),
    }
}

pub(super) fn empty(chosen: &SheetEntry, sheets: &[SheetEntry]) -> Fault {
    let advice = match sheets {
        [_] => String::new(),
        _ => format!("; to read another, set sheet: {}", listed(sheets)),
    };
    Fault::Sheet(format!("sheet {} is empty{advice}", chosen.shown()))
}
