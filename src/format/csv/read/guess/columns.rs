//! Guesses at the types of the columns that stay text, from all of their cells.

use std::collections::BTreeSet;

use super::super::date_patterns::{DATES, reads, with_times};
use super::super::notes::pin_setting;
use super::super::objection::Outcome;
use super::super::scan::each_row;
use super::super::split::unquote;
use crate::error::{Remedy, Result, printable};
use crate::infer::cell::{Class, Classifier};
use crate::infer::missing::{is_known_missing, may_be_missing};
use crate::infer::{Doubt, Evidence, Reading, decide, marks};
use crate::settings::{ColumnType, DateOrder, toml_list};

/// A column with more different words than this is one of words.
const MOST_WORDS: usize = 5;

/// One way to read a column, and what its cells have shown of that.
#[derive(Default)]
struct Attempt<'a> {
    pin: Option<ColumnType>,
    /// The patterns that it may use, and the order that they have.
    patterns: &'a [(String, Classifier)],
    order: Option<DateOrder>,
    used_patterns: BTreeSet<&'a String>,
    evidence: Evidence,
    /// The cells that would have to be null, and how many there are.
    words: BTreeSet<String>,
    word_count: u64,
    /// The different truth values or currencies, as far as it takes to tell whether there are several.
    kinds: BTreeSet<Vec<u8>>,
}

impl Attempt<'_> {
    /// Returns whether this way is still open.
    fn observe(&mut self, text: &[u8], usual: &Classifier) -> bool {
        let pattern =
            self.patterns.iter().find(|(_, classifier)| !reads(usual, text) && reads(classifier, text));
        self.used_patterns.extend(pattern.map(|(pattern, _)| pattern));
        let cell = pattern.map_or(usual, |(_, classifier)| classifier).classify(text, self.pin);
        if cell.class() == Some(Class::Text) {
            self.words.insert(String::from_utf8_lossy(text.trim_ascii()).into());
            self.word_count += 1;
            return may_be_missing(text) && self.words.len() <= MOST_WORDS;
        }
        if self.kinds.len() < 2 && (cell.class() == Some(Class::Bool) || cell.marks & marks::CURRENCY != 0) {
            let is_sign = |byte: &u8| !b"0123456789.,'()+- ".contains(byte);
            self.kinds.insert(text.to_ascii_lowercase().into_iter().filter(is_sign).collect());
        }
        self.evidence.observe(&cell, Default::default);
        // An identifier keeps its zeros.
        !self.evidence.has(marks::PADDED | marks::SHORT_YEAR)
    }

    /// Whether its words may be taken for missing values in a column of `kind`.
    fn may_null_words(&self, kind: ColumnType) -> bool {
        let are_known = self.words.iter().all(|word| is_known_missing(word.as_bytes()));
        are_known
            || self.word_count <= self.evidence.values()
                && !matches!(kind, ColumnType::Bool | ColumnType::Time)
    }

    /// What it would do, in words, if its cells give a reason for it.
    fn effect(&self) -> Option<&'static str> {
        let has = |marks| self.evidence.has(marks);
        match self.pin {
            // A column of `F` or of `N` alone could be anything.
            Some(ColumnType::Bool)
                if self.kinds.len() > 1 || self.kinds.iter().any(|word| word.len() > 1) =>
            {
                Some("its words as true and false")
            }
            Some(ColumnType::Time) => Some("times of day, with the hour first"),
            Some(ColumnType::Double) if has(marks::CURRENCY | marks::LEDGER_SIGN) && self.kinds.len() < 2 => {
                Some("amounts without their currency, with (5) and 5- as negative")
            }
            Some(ColumnType::Double) if has(marks::BARE_EXPONENT) && has(marks::WHOLE) => {
                Some("2e3 and the like as numbers")
            }
            Some(_) => None,
            None if self.patterns.is_empty() => Some("its values"),
            None => (!self.used_patterns.is_empty()).then_some("two-digit years as 1970 to 2069"),
        }
    }
}

/// Each guess with the field that it is for. Those that set `date_format` hold the patterns of the earlier ones too.
pub(in super::super) fn for_columns(outcome: Outcome) -> Result<Vec<(usize, Remedy)>> {
    let Outcome { reader, shape, decision, .. } = outcome;
    let dates = DATES.map(|(date, order)| (with_times(date), order));
    let attempts = || {
        let pins = [None, Some(ColumnType::Bool), Some(ColumnType::Time), Some(ColumnType::Double)];
        let by_pattern =
            dates.iter().map(|(patterns, order)| Attempt { patterns, order: *order, ..Attempt::default() });
        pins.map(|pin| Attempt { pin, ..Attempt::default() }).into_iter().chain(by_pattern).collect()
    };
    let is_open =
        |&field: &usize| decision.plan.readings[field] == Reading::TEXT && reader.pin(field).is_none();
    let mut columns: Vec<(usize, Vec<Attempt>)> =
        (0..decision.alone.len()).filter(is_open).map(|field| (field, attempts())).collect();
    each_row(reader, shape.data.clone(), |row| {
        for (field, attempts) in columns.iter_mut().filter(|(field, _)| *field < row.len()) {
            let (text, classifier) =
                (unquote(row.get(*field), shape.dialect.quote).0, reader.classifier(*field));
            attempts.retain_mut(|attempt| attempt.observe(&text, classifier));
        }
    })?;

    // One list of patterns serves the whole file, so all columns get one order.
    let proves = |order| {
        let has = |attempts: &[Attempt], order| {
            attempts.iter().any(|it| it.order == Some(order) && !it.used_patterns.is_empty())
        };
        let other = if order == DateOrder::DayFirst { DateOrder::MonthFirst } else { DateOrder::DayFirst };
        !outcome.allows(other)
            || columns.iter().any(|(_, attempts)| has(attempts, order) && !has(attempts, other))
    };
    let proven = reader
        .settings
        .date_order
        .or([DateOrder::DayFirst, DateOrder::MonthFirst].into_iter().find(|&order| proves(order)));
    let mut guesser = Guesser { outcome, proven, patterns: reader.settings.date_format.clone() };
    let guesses = columns.iter().filter_map(|(field, attempts)| {
        Some((*field, attempts.iter().find_map(|it| guesser.guess(*field, it))?))
    });
    Ok(guesses.collect())
}

struct Guesser<'a> {
    outcome: Outcome<'a>,
    proven: Option<DateOrder>,
    patterns: Vec<String>,
}

impl Guesser<'_> {
    fn guess(&mut self, field: usize, attempt: &Attempt) -> Option<Remedy> {
        let Outcome { reader, decision, .. } = self.outcome;
        let (name, order) = (&decision.alone[field].0, self.proven.unwrap_or_default());
        let mut effect = format!("read column \"{}\": {}", printable(name), attempt.effect()?);
        let verdict = decide(&attempt.evidence, decision.proofs, attempt.pin, &reader.settings);
        let needs_order = verdict.doubt == Some(Doubt::DateOrder);
        let kind = if needs_order { ColumnType::Date } else { verdict.reading.kind };
        if kind == ColumnType::Text
            || attempt.evidence.values() == 0
            || !attempt.may_null_words(kind)
            || attempt.order.is_some_and(|own| own != order)
        {
            return None;
        }
        let mut lines = Vec::from_iter(attempt.pin.map(|pin| pin_setting(name, pin)));
        if !attempt.used_patterns.is_empty() {
            let new: Vec<String> = attempt
                .used_patterns
                .iter()
                .filter(|&&it| !self.patterns.contains(it))
                .map(|&it| it.clone())
                .collect();
            self.patterns.extend(new);
            lines.push(format!("date_format = {}", toml_list(&self.patterns)));
        }
        if needs_order {
            lines.push(format!("date_order = \"{order}\""));
        }
        if self.proven.is_none() && (needs_order || attempt.order.is_some()) {
            effect.push_str("; the day is taken to be first, which the file does not prove");
        }
        if !attempt.words.is_empty() {
            let words = Vec::from_iter(attempt.words.iter().cloned());
            effect.push_str(&format!("; {} as missing", toml_list(&words)));
            lines.push(self.outcome.null_setting(field, &words));
        }
        (!lines.is_empty()).then(|| Remedy::new(effect, lines.join("\n")))
    }
}
