//! What the relatives of a family show together, and what that makes of the columns of one member.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::families::Families;
use super::typing::TypeChange;
use crate::infer::{Domain, FileEvidence, Proofs, Reading, SharedSchema, decide};
use crate::model::names;
use crate::settings::{ColumnType, SchemaScope, Settings};
use crate::twin::source_file::SourceFile;

#[derive(Default)]
pub(super) struct Relatives {
    /// Of the family, if it is typed as one file.
    shared: Option<Arc<SharedSchema>>,
    /// By a column's name in lower case, the members that changed its type in `shared`, the oldest first.
    changed_by: HashMap<String, Vec<usize>>,
    /// By the same, each domain that the column has in some relative, with the oldest that has it.
    domains: HashMap<String, Vec<(Domain, usize)>>,
}

/// What a member's relatives make of its columns.
pub(super) struct Effect {
    /// `None` if it would have the same schema by itself.
    pub schema: Option<Arc<SharedSchema>>,
    /// Each with the member behind it.
    pub changes: Vec<(TypeChange, usize)>,
    /// Of the columns of its twin.
    pub kinds: Vec<ColumnType>,
}

fn merged<'a>(files: impl IntoIterator<Item = &'a FileEvidence>, settings: &Settings) -> SharedSchema {
    let mut schema = SharedSchema::default();
    for evidence in files {
        schema.add(evidence, settings);
    }
    schema
}

/// How each column of a file is read, if the file is alone but for these proofs.
fn readings(file: &FileEvidence, proofs: Proofs, settings: &Settings) -> Vec<Reading> {
    let columns = file.columns.iter();
    columns.map(|(_, pin, evidence)| decide(evidence, proofs, *pin, settings).reading).collect()
}

impl Relatives {
    /// `surveyed` has the evidence of the relatives of `family`, in any order.
    pub fn new(
        members: &[SourceFile],
        families: &Families,
        family: usize,
        mut surveyed: Vec<(usize, Arc<FileEvidence>)>,
    ) -> Self {
        let mut relatives = Self::default();
        let mut shared: HashMap<usize, SharedSchema> = HashMap::new();
        // The order of the paths gives the order of the columns.
        surveyed.sort_by_key(|&(at, _)| at);
        for (at, evidence) in &surveyed {
            if members[*at].settings.schema != SchemaScope::Widen {
                shared.entry(families.of_member[at]).or_default().add(evidence, &members[*at].settings);
            }
        }
        surveyed.sort_by_key(|&(at, _)| members[at].stamp.mtime);
        for (at, evidence) in &surveyed {
            relatives.add_domains(*at, evidence, shared.get(&families.of_member[at]), &members[*at].settings);
        }
        relatives.shared = shared.remove(&family).map(Arc::new);
        if relatives.shared.is_some() {
            surveyed.retain(|(at, _)| families.of_member[at] == family);
            relatives.trace_changes(members, &surveyed);
        }
        relatives
    }

    fn add_domains(&mut self, at: usize, file: &FileEvidence, shared: Option<&SharedSchema>, of: &Settings) {
        for ((name, _, evidence), alone) in file.columns.iter().zip(readings(file, file.proofs, of)) {
            let together = shared.and_then(|shared| shared.column(name)).map(|column| column.reading);
            let reading = together.filter(|reading| reading.kind != ColumnType::Text).unwrap_or(alone);
            if let Some(domain) = Domain::of(evidence, reading).filter(|_| evidence.values() > 0) {
                let known = self.domains.entry(name.to_lowercase()).or_default();
                if known.iter().all(|&(other, _)| other != domain) {
                    known.push((domain, at));
                }
            }
        }
    }

    fn trace_changes(&mut self, members: &[SourceFile], oldest_first: &[(usize, Arc<FileEvidence>)]) {
        let (mut so_far, mut before) = (SharedSchema::default(), Vec::new());
        for (at, evidence) in oldest_first {
            so_far.add(evidence, &members[*at].settings);
            before.resize(so_far.columns.len(), None);
            for (column, before) in so_far.columns.iter().zip(&mut before) {
                let now = (column.evidence.values() > 0).then_some(column.reading);
                if std::mem::replace(before, now) != now {
                    self.changed_by.entry(column.name.to_lowercase()).or_default().push(*at);
                }
            }
        }
    }

    /// `settings` are the member's own, with any pins to text that its evidence was gathered without.
    pub fn effect_on(&self, member: usize, file: &FileEvidence, settings: &Settings) -> Effect {
        let alone = Arc::new(merged([file], settings));
        let together = self.shared.as_ref().unwrap_or(&alone);
        let names: Vec<String> = together.columns.iter().map(|column| column.name.clone()).collect();
        let pinned = names::find("types", settings.types.keys(), &names, &mut Vec::new());
        let mut pins: HashMap<usize, ColumnType> = HashMap::new();
        pins.extend(
            pinned.into_iter().zip(settings.types.values()).filter_map(|(at, &pin)| Some((at?, pin))),
        );

        let (mut widened, mut changes, mut kinds) = (BTreeMap::new(), Vec::new(), Vec::new());
        for (place, column) in together.columns.iter().enumerate() {
            if let Some(pin) = pins.get(&place).copied().or(settings.all_text.then_some(ColumnType::Text)) {
                kinds.push(pin);
                continue;
            }
            let name = column.name.to_lowercase();
            let mut kind = column.reading.kind;
            let mut behind =
                self.changed_by.get(&name).into_iter().flatten().copied().rfind(|&at| at != member);
            if let Some(own) = Domain::of(&column.evidence, column.reading)
                && let Some((domain, by)) = self.widen(&name, own)
            {
                (kind, behind) = (domain.kind(), Some(by));
                widened.insert(name, domain);
            }
            kinds.push(kind);
            if let (Some(own), Some(by)) = (alone.column(&column.name), behind)
                && own.reading.kind != kind
            {
                let from = (own.evidence.values() > 0).then_some(own.reading.kind);
                changes.push((TypeChange { place, from, to: kind }, by));
            }
        }
        let schema = match &self.shared {
            Some(shared) if widened.is_empty() => (shared.key() != alone.key()).then(|| shared.clone()),
            None if widened.is_empty() => None,
            shared => Some(Arc::new(shared.as_deref().cloned().unwrap_or_default().widened(widened))),
        };
        Effect { schema, changes, kinds }
    }

    /// The domain that a column needs and the last relative to change its type, if any does.
    fn widen(&self, name: &str, mut domain: Domain) -> Option<(Domain, usize)> {
        let mut behind = None;
        for &(other, at) in self.domains.get(name)? {
            let wider = domain.widened_by(other);
            if wider.kind() != domain.kind() {
                behind = Some(at);
            }
            domain = wider;
        }
        Some((domain, behind?))
    }
}
