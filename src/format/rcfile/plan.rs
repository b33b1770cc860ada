//! The columns of a file: what the settings declare, and how each is read once the cells have been seen.

use serde::{Deserialize, Serialize};

use super::findings::Findings;
use crate::error::{Fault, Result, counted, printable};
use crate::infer::{Doubt, Evidence, Proofs, Reading, decide, marks};
use crate::model::{ColumnReport, names};
use crate::settings::{ColumnType, HiveScalar, HiveType, Settings, toml_string};

/// This many columns get a note each on why they stay text.
const MOST_NOTES: usize = 5;

/// One name for each column, and its type if `types` gives it.
pub(super) struct Declared {
    pub names: Vec<String>,
    pub types: Vec<Option<HiveType>>,
}

impl Declared {
    pub fn new(columns: usize, settings: &Settings, notes: &mut Vec<String>) -> Result<Self> {
        let given = settings.columns.clone().unwrap_or_else(|| vec![String::new(); columns]);
        if given.len() != columns {
            return Err(Fault::Settings(format!(
                "columns has {}, but the file has {}; the partition columns of a table are not in its files",
                counted(given.len() as u64, "name"),
                counted(columns as u64, "column")
            )));
        }
        let names = names::unique(given.into_iter());
        let mut types = vec![None; columns];
        let mut missing = Vec::new();
        let places = names::find("types", settings.hive_types.keys(), &names, &mut missing);
        for (place, kind) in places.into_iter().zip(settings.hive_types.values()) {
            if let Some(place) = place {
                types[place] = Some(kind.clone());
            }
        }
        match missing.first() {
            Some(missing) if settings.strict => return Err(Fault::Settings(missing.clone())),
            _ => notes.extend(missing),
        }
        Ok(Self { names, types })
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct ColumnPlan {
    pub name: String,
    pub typing: Typing,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Typing {
    /// Its cells are in Hive's form for this type.
    Exact(HiveType),
    /// Its cells are text that every row shows to be of one type, as in a CSV.
    Inferred(Reading),
}

/// How each column is read, and why.
pub(super) fn plan_columns(
    declared: &Declared,
    findings: &[Findings],
    settings: &Settings,
    notes: &mut Vec<String>,
) -> Result<(Vec<ColumnPlan>, Vec<ColumnReport>)> {
    let evidence: Vec<Evidence> = findings.iter().map(|findings| findings.evidence.clone()).collect();
    let proofs = Proofs::of(&evidence, None);
    let (mut plans, mut reports, mut doubts) = (Vec::new(), Vec::new(), Vec::new());
    for ((name, given), evidence) in declared.names.iter().zip(&declared.types).zip(&evidence) {
        let text = Typing::Exact(HiveType::Scalar(HiveScalar::String));
        let verdict = decide(evidence, proofs, None, settings);
        let (typing, why) = match (given, verdict.doubt) {
            (Some(kind), _) => (Typing::Exact(kind.clone()), "the settings say so".into()),
            _ if settings.all_text => (text, "the settings say so".into()),
            (None, Some(doubt)) => {
                let why = objection(doubt, evidence);
                let is_misfit = matches!(doubt, Doubt::Misfit(..) | Doubt::BothOrders | Doubt::MixedOffsets);
                if is_misfit && settings.strict {
                    let problem = format!("must keep to one type under strict, but {why}");
                    return Err(Fault::Value { column: name.clone(), problem });
                }
                doubts.push(format!("column \"{}\" stays text: {why}", printable(name)));
                (text, why)
            }
            _ if evidence.values() == 0 => (text, "it has no values".into()),
            _ if verdict.reading.kind == ColumnType::Text => (text, "most values are text".into()),
            _ => (Typing::Inferred(verdict.reading), "every value is of this type".into()),
        };
        let kind = match &typing {
            Typing::Exact(kind) => kind.to_string(),
            Typing::Inferred(reading) => reading.kind.to_string(),
        };
        reports.push(ColumnReport { name: name.clone(), kind, why });
        plans.push(ColumnPlan { name: name.clone(), typing });
    }
    let unlisted = doubts.len().saturating_sub(MOST_NOTES) as u64;
    notes.extend(doubts.into_iter().take(MOST_NOTES));
    if unlisted > 0 {
        notes.push(format!(
            "the like holds for {}; twinfs explain shows each",
            counted(unlisted, "more column")
        ));
    }
    Ok((plans, reports))
}

/// The lines of a rule that fix the names and the types. A type that is given takes only Hive's spellings, so
/// columns in any other are left to be inferred again.
pub(super) fn pin(plans: &[ColumnPlan]) -> Vec<String> {
    let names: Vec<String> = plans.iter().map(|plan| toml_string(&plan.name)).collect();
    let types = plans.iter().zip(&names).filter_map(|(plan, name)| match &plan.typing {
        Typing::Exact(kind) => Some(format!("types.{name} = {}", toml_string(&kind.to_string()))),
        Typing::Inferred(_) => None,
    });
    [format!("columns = [{}]", names.join(", "))].into_iter().chain(types).collect()
}

/// The cell that keeps a column from having a type, and what to do about it.
fn objection(doubt: Doubt, evidence: &Evidence) -> String {
    let (witness, reason) = match doubt {
        Doubt::Misfit(_, marks) => {
            (evidence.last(marks), "is not like the other values; null_values makes a word null")
        }
        Doubt::DecimalMark(marks) => {
            (evidence.first(marks), "does not show its decimal mark; decimal gives it")
        }
        Doubt::Currency => (evidence.first(marks::CURRENCY), "has a currency sign"),
        Doubt::DateOrder => {
            (evidence.first(marks::NEEDS_ORDER), "could be day first or month first; date_order says which")
        }
        Doubt::BothOrders => (
            evidence.last(marks::DAY_FIRST | marks::MONTH_FIRST),
            "has day and month in the other order than an earlier date",
        ),
        Doubt::ShortYear => (evidence.first(marks::SHORT_YEAR), "has a two-digit year; date_format reads it"),
        Doubt::MixedOffsets => (
            evidence.last(marks::HAS_OFFSET | marks::NO_OFFSET),
            "mixes times with an offset and times without one",
        ),
        Doubt::BelowMicros => (
            evidence.first(marks::BELOW_MICROS),
            "has digits below a microsecond; \"timestamp\" in types keeps them",
        ),
        Doubt::TooManyDigits(marks) => {
            (evidence.first(marks), "has digits that neither a double nor a decimal column would keep")
        }
    };
    match witness {
        Some(witness) => format!("\"{}\" in row {} {reason}", witness.cell, witness.place.line()),
        None => format!("a cell {reason}"),
    }
}
