//! What the chunks of a file have shown, and the plan that follows from it.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::chunk::{Chunk, Reader};
use super::flaw::Tally;
use super::plan::Plan;
use super::shape::Shape;
use crate::infer::{Evidence, Proofs, Reading, SharedSchema, Verdict, decide};
use crate::model::{Field, FieldKind, LeafType, Repetition};

/// All that the chunks read so far have shown.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Findings {
    pub evidence: Vec<Evidence>,
    is_used: Vec<bool>,
    pub tally: Tally,
    /// The lines before the next chunk.
    pub lines: u64,
}

impl Findings {
    pub fn new(shape: &Shape) -> Self {
        let mut findings = Self {
            evidence: Vec::new(),
            is_used: Vec::new(),
            tally: Tally::default(),
            lines: shape.lines_before_data,
        };
        findings.widen(shape.names.len());
        findings
    }

    pub fn widen(&mut self, fields: usize) {
        let fields = fields.max(self.evidence.len());
        self.evidence.resize_with(fields, Evidence::default);
        self.is_used.resize(fields, false);
    }

    pub fn add(&mut self, chunk: &Chunk) {
        self.evidence.iter_mut().zip(&chunk.evidence).for_each(|(all, later)| all.merge(later, self.lines));
        self.is_used.iter_mut().zip(&chunk.is_used).for_each(|(all, later)| *all |= later);
        for &(flaw, place, count) in &chunk.tally.0 {
            self.tally.add(flaw, count, || place.after(self.lines));
        }
        self.lines += chunk.lines;
    }

    /// The names of the fields, without the last ones that have neither a name nor a value.
    pub fn names(&self, shape: &Shape) -> Vec<String> {
        let given = |field: usize| shape.names.get(field).cloned().unwrap_or_default();
        let last = (0..self.is_used.len()).rfind(|&field| self.is_used[field] || !given(field).is_empty());
        shape.unique_names(last.map_or(shape.margin, |last| last.max(shape.margin)) + 1)
    }
}

/// A plan, with what led to it.
pub(super) struct Decision {
    pub plan: Plan,
    /// For each field that is kept: its name, and what it would be if the file stood alone.
    pub alone: Vec<(String, Verdict)>,
    pub proofs: Proofs,
}

impl Decision {
    pub fn new(reader: &Reader, shape: &Shape, findings: &Findings, shared: Option<&SharedSchema>) -> Self {
        let settings = &*reader.settings;
        let proofs = Proofs::of(&findings.evidence, shape.dialect.delimiter.byte());
        let siblings = shared.map_or(&[][..], |shared| &shared.columns);
        let shared_proofs = shared.map_or(proofs, |shared| proofs.and(shared.proofs));
        let place_of: HashMap<String, usize> =
            siblings.iter().map(|column| column.name.to_lowercase()).zip(0..).collect();
        let mut names: Vec<String> = siblings.iter().map(|column| column.name.clone()).collect();
        let mut columns: Vec<_> = siblings.iter().map(|column| (column.reading.kind, None)).collect();
        let mut readings = vec![Reading::TEXT; findings.evidence.len()];
        let mut alone = Vec::new();
        for (field, name) in findings.names(shape).into_iter().enumerate() {
            let (own, pin) = (&findings.evidence[field], reader.pin(field));
            // A pinned column takes proofs from its siblings, but not their faults.
            let verdict = decide(own, if pin.is_some() { shared_proofs } else { proofs }, pin, settings);
            let sibling = place_of.get(&name.to_lowercase()).copied();
            readings[field] = match sibling.filter(|_| pin.is_none()) {
                Some(at) => {
                    let mut all = siblings[at].evidence.clone();
                    all.absorb(own);
                    decide(&all, shared_proofs, None, settings).reading
                }
                None => verdict.reading,
            };
            if let Some(shared) = shared.filter(|_| pin.is_none()) {
                readings[field] = shared.widen(&name, own, readings[field]);
            }
            let column = (readings[field].kind, Some(field));
            match sibling {
                Some(at) => columns[at] = column,
                None if field < shape.margin && !findings.is_used[field] => {}
                None => {
                    columns.push(column);
                    names.push(name.clone());
                }
            }
            alone.push((name, verdict));
        }
        if shared.is_some_and(|shared| shared.is_of_parts) {
            (names, columns) =
                names.into_iter().zip(columns).filter(|(_, (_, field))| field.is_some()).unzip();
        }
        let field = |(name, &(kind, _)): (String, _)| {
            Field::new(name, Repetition::Optional, FieldKind::Leaf(LeafType::of(kind)))
        };
        let schema = names.into_iter().zip(&columns).map(field).collect();
        Self { plan: Plan { readings, columns, schema }, alone, proofs }
    }
}
