//! Brings the CSV sources of a folder to one schema.
//!
//! Each sibling is surveyed once, and its survey is cached by its own version, so a folder of N
//! files costs N surveys and a new file one more. A sibling that cannot be read is left out.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use parking_lot::Mutex;

use super::source::{Source, SourceFile, read_steadily};
use super::{Engine, Spec};
use crate::digest::Digest;
use crate::error::{Fault, Result};
use crate::format::csv::read::{self as csv, Folder, Survey};
use crate::format::{Format, Measure, Observer, Unobserved};
use crate::pool::{Lane, guarded};
use crate::settings::SchemaScope;

/// Sources that may be typed together, as they were at one moment.
pub(crate) struct Siblings {
    /// In the order of their paths, which gives the order of the columns.
    members: Vec<SourceFile>,
    key: Digest,
    bytes: u64,
    /// For each member whose header can be read, the cohort that it belongs to.
    cohorts: Once<HashMap<PathBuf, Arc<Cohort>>>,
}

/// The members that are typed together.
#[derive(Default)]
struct Cohort {
    members: Vec<usize>,
    /// What they agree on, for each that would have another schema by itself.
    outcome: Once<HashMap<PathBuf, Arc<Agreement>>>,
}

pub(super) struct Agreement {
    pub folder: Arc<Folder>,
    pub schema: Digest,
    /// The mtime of the newest member that changed the schema.
    pub reached_at: SystemTime,
}

impl Siblings {
    pub fn new(mut members: Vec<SourceFile>) -> Self {
        members.sort_by(|a, b| a.path.cmp(&b.path));
        Self {
            key: Digest::of(&members.iter().map(SourceFile::key).collect::<Vec<_>>()),
            bytes: members.iter().map(|member| member.stamp.size).sum(),
            members,
            cohorts: Once::default(),
        }
    }

    pub fn key(&self) -> Digest {
        self.key
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn len(&self) -> usize {
        self.members.len()
    }

    /// Whether `source` is a member, just as it is now.
    pub fn has(&self, source: &SourceFile) -> bool {
        let found = self.members.binary_search_by(|member| member.path.cmp(&source.path));
        found.is_ok_and(|at| self.members[at].stamp.is_same_version(&source.stamp))
    }

    /// What [`agree`] would give, if that is known already.
    pub(super) fn known_agreement(&self, source: &SourceFile) -> Option<Option<Arc<Agreement>>> {
        match self.cohorts.value.get()?.get(&source.path) {
            Some(cohort) => Some(cohort.outcome.value.get()?.get(&source.path).cloned()),
            None => Some(None),
        }
    }
}

/// A value that is computed once, however many threads ask, unless computing it fails.
struct Once<T> {
    value: OnceLock<T>,
    turn: Mutex<()>,
    /// Of the thread that is computing it.
    lane: Mutex<Option<Lane>>,
}

impl<T> Default for Once<T> {
    fn default() -> Self {
        Self { value: OnceLock::new(), turn: Mutex::default(), lane: Mutex::default() }
    }
}

impl<T> Once<T> {
    fn get_or_compute(&self, lane: &Lane, compute: impl FnOnce() -> Result<T>) -> Result<&T> {
        // Its own caller may have left, and this one would then wait for work of the lowest rank.
        let interest = self.lane.lock().as_ref().map(Lane::interest);
        let _turn = self.turn.lock();
        drop(interest);
        if let Some(value) = self.value.get() {
            return Ok(value);
        }
        *self.lane.lock() = Some(lane.clone());
        let value = compute();
        *self.lane.lock() = None;
        value.map(|value| self.value.get_or_init(|| value))
    }
}

/// The schema that `spec` has to share, or `None` if it would have that one by itself.
pub(super) fn agree(
    engine: &Engine,
    spec: &Spec,
    lane: &Lane,
    observer: &dyn Observer,
) -> Result<Option<Arc<Agreement>>> {
    let Some(siblings) = &spec.siblings else {
        return Ok(None);
    };
    let everyone: Vec<&SourceFile> = siblings.members.iter().collect();
    let cohorts = siblings.cohorts.get_or_compute(lane, || {
        let headings = match spec.source.settings.schema {
            SchemaScope::Union => vec![Some(siblings.key); everyone.len()],
            _ => for_each(&everyone, lane, observer, |member| heading(engine, member))?,
        };
        let mut by_heading: HashMap<Digest, Cohort> = HashMap::new();
        for (at, heading) in headings.into_iter().enumerate() {
            heading.into_iter().for_each(|heading| by_heading.entry(heading).or_default().members.push(at));
        }
        let cohorts = by_heading.into_values().map(Arc::new);
        Ok(cohorts
            .flat_map(|cohort| {
                cohort
                    .members
                    .iter()
                    .map(|&at| (everyone[at].path.clone(), cohort.clone()))
                    .collect::<Vec<_>>()
            })
            .collect())
    })?;
    let Some(cohort) = cohorts.get(&spec.source.path) else {
        return Ok(None);
    };
    let outcome = cohort.outcome.get_or_compute(lane, || {
        let members: Vec<&SourceFile> = cohort.members.iter().map(|&at| everyone[at]).collect();
        if members.len() == 1 {
            return Ok(HashMap::new());
        }
        let surveys = for_each(&members, lane, observer, |member| survey(engine, member, lane))?;
        Ok(settle(
            members.into_iter().zip(surveys).filter_map(|(member, survey)| Some((member, survey?))).collect(),
        ))
    })?;
    Ok(outcome.get(&spec.source.path).cloned())
}

fn settle(mut surveys: Vec<(&SourceFile, Arc<Survey>)>) -> HashMap<PathBuf, Arc<Agreement>> {
    let merged = |surveys: &[(&SourceFile, Arc<Survey>)]| {
        let mut folder = Folder::default();
        surveys.iter().for_each(|(member, survey)| folder.add(survey, &member.settings));
        folder
    };
    let folder = merged(&surveys);
    surveys.sort_by_key(|(member, _)| member.stamp.mtime);
    let (mut so_far, mut reached_at) = (Folder::default(), SystemTime::UNIX_EPOCH);
    for (member, survey) in &surveys {
        let before = so_far.schema();
        so_far.add(survey, &member.settings);
        if so_far.schema() != before {
            reached_at = member.stamp.modified();
        }
    }
    let agreement = Arc::new(Agreement { schema: folder.schema(), folder: Arc::new(folder), reached_at });
    let differing = surveys.chunks(1).filter(|alone| merged(alone).schema() != agreement.schema);
    differing.map(|alone| (alone[0].0.path.clone(), agreement.clone())).collect()
}

/// Works on several members at once, since each may be too small to keep the pool busy. A member
/// that cannot be converted gives `None`.
fn for_each<T: Send + Sync>(
    members: &[&SourceFile],
    lane: &Lane,
    observer: &dyn Observer,
    work: impl Fn(&SourceFile) -> Result<T> + Sync,
) -> Result<Vec<Option<T>>> {
    let results: Vec<OnceLock<Result<T>>> = members.iter().map(|_| OnceLock::new()).collect();
    let next = AtomicUsize::new(0);
    let work_through = || {
        for at in std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&at| at < members.len()) {
            results[at].get_or_init(|| guarded(|| work(members[at])));
            observer.progress(at as u64, members.len() as u64);
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..members.len().min(lane.threads() + 1) {
            // With no thread to spare, this one does it all.
            let _ = std::thread::Builder::new().name("survey".into()).spawn_scoped(scope, work_through);
        }
        work_through();
    });
    let results = results.into_iter().map(|result| match result.into_inner() {
        Some(Err(fault)) if may_pass(&fault) => Err(fault),
        result => Ok(result.and_then(Result::ok)),
    });
    results.collect()
}

/// A member that fails for want of room or descriptors may be readable a moment later, and would then
/// differ from a schema that was settled without it.
fn may_pass(fault: &Fault) -> bool {
    match fault.cause() {
        Fault::Io { cause, .. } => cause
            .raw_os_error()
            .is_some_and(|errno| ![libc::EACCES, libc::EPERM, libc::ENOENT, libc::ELOOP].contains(&errno)),
        other => matches!(other, Fault::Stopped),
    }
}

fn heading(engine: &Engine, member: &SourceFile) -> Result<Digest> {
    /// Enough of a compressed source to hold its header and the rows that show it to be one.
    const START: u64 = 4 << 20;
    let key = |source: &SourceFile| Digest::of(&("heading", source.key()));
    if let Some(heading) = engine.recall(key(member)) {
        return Ok(*heading);
    }
    let source = Source::open(member, engine)?;
    let heading = csv::heading(&source.decode(engine, START, None)?, &member.settings)?;
    if source.seen.stamp.time_to_settle().is_zero() {
        engine.remember(key(&source.seen), &Arc::new(heading), source.is_unchanged());
    }
    Ok(heading)
}

fn survey(engine: &Engine, member: &SourceFile, lane: &Lane) -> Result<Arc<Survey>> {
    let key = |source: &SourceFile| Digest::of(&("survey", source.key()));
    let (source, survey, is_new) = read_steadily(
        member,
        engine,
        lane,
        Format::Parquet,
        |source| engine.recall(key(source)),
        |source, conversion, is_growing| {
            engine.counters.surveys.fetch_add(1, Relaxed);
            let measure = Measure {
                lane: lane.clone(),
                observer: Arc::new(Unobserved),
                salt: key(source),
                folder: None,
                is_growing,
            };
            csv::survey(conversion, &measure).map(|survey| (Arc::new(survey), Vec::new()))
        },
    )?;
    if is_new {
        engine.remember(key(&source.seen), &survey, source.is_unchanged());
    }
    Ok(survey)
}
