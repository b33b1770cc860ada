//! Types several sources as if they were one file, by merging their evidence.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use super::decide::{Proofs, Verdict, decide};
use super::evidence::Evidence;
use super::reading::Reading;
use super::widen::Domain;
use crate::digest::Digest;
use crate::settings::{ColumnType, Settings};

/// The evidence of one whole source. It quotes none of its cells.
#[derive(Serialize, Deserialize)]
pub(crate) struct FileEvidence {
    pub columns: Vec<(String, Option<ColumnType>, Evidence)>,
    pub proofs: Proofs,
}

#[derive(Clone)]
pub(crate) struct SharedColumn {
    pub name: String,
    pin: Option<ColumnType>,
    pub evidence: Evidence,
    pub reading: Reading,
    /// It is pinned, and nothing proves how to read it.
    is_open: bool,
}

/// The columns of a set of sources, in order of first appearance.
#[derive(Clone, Default)]
pub(crate) struct SharedSchema {
    pub columns: Vec<SharedColumn>,
    pub proofs: Proofs,
    /// A source gets no column that it lacks, since its table fills those in.
    pub is_of_parts: bool,
    by_name: HashMap<String, usize>,
    /// By a column's name in lower case, what it has to hold for the sake of files that are typed apart.
    widened: BTreeMap<String, Domain>,
}

impl SharedSchema {
    pub fn of_parts() -> Self {
        Self { is_of_parts: true, ..Self::default() }
    }

    pub fn add(&mut self, survey: &FileEvidence, settings: &Settings) {
        self.proofs = self.proofs.and(survey.proofs);
        for (name, pin, evidence) in &survey.columns {
            let at = *self.by_name.entry(name.to_lowercase()).or_insert(self.columns.len());
            if at == self.columns.len() {
                self.columns.push(SharedColumn {
                    name: name.clone(),
                    pin: *pin,
                    evidence: Evidence::default(),
                    reading: Reading::TEXT,
                    is_open: false,
                });
            }
            self.columns[at].evidence.absorb(evidence);
        }
        for column in &mut self.columns {
            let Verdict { reading, doubt } = decide(&column.evidence, self.proofs, column.pin, settings);
            column.reading = Reading { kind: column.pin.unwrap_or(reading.kind), ..reading };
            column.is_open = column.pin.is_some() && doubt.is_some();
        }
    }

    pub fn column(&self, name: &str) -> Option<&SharedColumn> {
        self.by_name.get(&name.to_lowercase()).map(|&at| &self.columns[at])
    }

    pub fn widened(self, widened: BTreeMap<String, Domain>) -> Self {
        Self { widened, ..self }
    }

    /// What becomes of the `reading` that a column with no pin has by its `evidence`.
    pub fn widen(&self, name: &str, evidence: &Evidence, reading: Reading) -> Reading {
        let domains = self.widened.get(&name.to_lowercase()).zip(Domain::of(evidence, reading));
        match domains.map(|(&wider, own)| own.widened_by(wider).kind()) {
            Some(ColumnType::Text) => Reading::TEXT,
            Some(kind) => Reading { kind, ..reading },
            None => reading,
        }
    }

    /// Changes only when the twin of a member can.
    pub fn key(&self) -> Digest {
        let columns = self.columns.iter().map(|column| (&column.name, column.reading, column.is_open));
        let widened = self.widened.iter().map(|(name, domain)| (name, domain.kind()));
        Digest::of(&(columns.collect::<Vec<_>>(), widened.collect::<Vec<_>>()))
    }

    /// The same for a member whose `settings` for types differ from some other's, so that it reads the evidence in its own way.
    pub fn key_for_part(&self, settings: &Settings) -> Digest {
        let reading = |column: &SharedColumn| decide(&column.evidence, self.proofs, None, settings).reading;
        let for_pins = (!settings.types.is_empty()).then_some(self.proofs);
        Digest::of(&(self.key(), self.columns.iter().map(reading).collect::<Vec<_>>(), for_pins))
    }
}
