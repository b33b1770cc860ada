//! Brings the text sources of a folder to one schema.
//!
//! Each sibling is surveyed once, and its evidence is cached by its own version, so a folder of N files
//! costs N surveys and a new file one more. A sibling that cannot be converted is left out. So is one that
//! cannot be opened, but only until it can.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use parking_lot::Mutex;

use super::counters::Fraction;
use super::evidence::{evidence_of, shared_typing};
use super::outcomes::BRIEFLY;
use super::resources::{Keep, Resources};
use super::source::Source;
use super::source_file::SourceFile;
use crate::digest::Digest;
use crate::error::{Fault, Result};
use crate::infer::{FileEvidence, SharedSchema};
use crate::pool::{JobQueue, LIGHT, Priority, SingleFlight, guarded};
use crate::settings::SchemaScope;

/// Sources that may be typed together, as they were at one moment.
pub(crate) struct SchemaGroup {
    /// In the order of their paths, which gives the order of the columns.
    members: Arc<[SourceFile]>,
    key: Digest,
    most_bytes: u64,
    /// For each member whose header can be read, those that have the same.
    subgroups: Memo<Arc<Subgroup>>,
}

/// The members that are typed together.
struct Subgroup {
    members: Vec<usize>,
    /// For each of them that would have another schema by itself.
    schemas: Memo<Arc<GroupSchema>>,
}

pub(super) struct GroupSchema {
    pub shared: Arc<SharedSchema>,
    pub key: Digest,
    /// The mtime of the newest member that changed the schema.
    pub changed_at: SystemTime,
}

/// How a source is to be typed.
#[derive(Default)]
pub(super) struct Typing {
    /// `None` if it would have the same schema by itself.
    pub schema: Option<Arc<GroupSchema>>,
    /// Some sibling could not be seen, so this may not hold for long.
    pub is_provisional: bool,
}

/// What the work on a group needs.
#[derive(Clone)]
struct Context {
    resources: Arc<Resources>,
    members: Arc<[SourceFile]>,
    progress: Fraction,
}

impl SchemaGroup {
    pub fn new(mut members: Vec<SourceFile>) -> Self {
        members.sort_by(|a, b| a.location.path().cmp(b.location.path()));
        Self {
            key: Digest::of(&members.iter().map(SourceFile::key).collect::<Vec<_>>()),
            most_bytes: members.iter().map(SourceFile::most_bytes).fold(0, u64::saturating_add),
            members: members.into(),
            subgroups: Memo::default(),
        }
    }

    pub fn key(&self) -> Digest {
        self.key
    }

    pub(super) fn most_bytes(&self) -> u64 {
        self.most_bytes
    }

    pub fn members(&self) -> &[SourceFile] {
        &self.members
    }

    /// Whether `source` is a member, just as it is now.
    pub fn has(&self, source: &SourceFile) -> bool {
        self.position(source).is_some_and(|at| self.members[at].stamp.is_same_version(&source.stamp))
    }

    fn position(&self, source: &SourceFile) -> Option<usize> {
        self.members.binary_search_by(|member| member.location.path().cmp(source.location.path())).ok()
    }

    pub(super) async fn typing(
        &self,
        source: &SourceFile,
        resources: &Arc<Resources>,
        queue: &JobQueue,
        progress: &Fraction,
    ) -> Result<Typing> {
        let Some(member) = self.position(source) else {
            return Ok(Typing::default());
        };
        let context = Context {
            resources: resources.clone(),
            members: self.members.clone(),
            progress: progress.clone(),
        };
        let subgroups = self.subgroups.get(member, &context, queue, Context::find_subgroups).await?;
        let Some(subgroup) = subgroups.by_member.get(&member) else {
            return Ok(Typing { schema: None, is_provisional: !subgroups.missed.is_empty() });
        };
        let typed_together = subgroup.clone();
        let find = |context: Context, queue| async move {
            context.find_schemas(&typed_together.members, queue).await
        };
        let schemas = subgroup.schemas.get(member, &context, queue, find).await?;
        Ok(Typing {
            schema: schemas.by_member.get(&member).cloned(),
            is_provisional: !subgroups.missed.is_empty() || !schemas.missed.is_empty(),
        })
    }
}

/// What reading the members has shown.
struct Finding<T> {
    by_member: HashMap<usize, T>,
    /// The members that were not there to be read, or not in the version that the group has.
    missed: Vec<usize>,
}

/// A [`Finding`] that is made once for all who ask, and again once a member that it missed is back.
struct Memo<T> {
    known: Arc<Mutex<Option<Checked<T>>>>,
    running: SingleFlight<(), Arc<Finding<T>>>,
}

struct Checked<T> {
    finding: Arc<Finding<T>>,
    /// When the members that it missed were last looked for.
    at: Instant,
}

impl<T: Send + Sync + 'static> Default for Memo<T> {
    fn default() -> Self {
        Self { known: Arc::default(), running: SingleFlight::new(Priority::Background) }
    }
}

impl<T: Send + Sync + 'static> Memo<T> {
    async fn get<F: Future<Output = Result<Finding<T>>> + Send + 'static>(
        &self,
        asking_member: usize,
        context: &Context,
        queue: &JobQueue,
        find: impl FnOnce(Context, JobQueue) -> F,
    ) -> Result<Arc<Finding<T>>> {
        if let Some(Checked { finding, at }) = &*self.known.lock()
            && (finding.missed.is_empty()
                || at.elapsed() < BRIEFLY && !finding.missed.contains(&asking_member))
        {
            return Ok(finding.clone());
        }
        let start = |queue: &JobQueue| {
            let (known, members) = (self.known.clone(), context.members.clone());
            let find = find(context.clone(), queue.clone());
            ((), async move {
                let is_back = |&at: &usize| {
                    let opened = members[at].location.open_regular();
                    opened.is_ok_and(|(_, stamp)| stamp.is_same_version(&members[at].stamp))
                };
                let before = known.lock().as_ref().map(|checked| checked.finding.clone());
                let finding = match before {
                    Some(finding) if !finding.missed.iter().any(is_back) => finding,
                    _ => Arc::new(find.await?),
                };
                *known.lock() = Some(Checked { finding: finding.clone(), at: Instant::now() });
                Ok(finding)
            })
        };
        self.running.join((), queue, LIGHT, start).await
    }
}

/// What one member has shown.
struct Reading<T> {
    value: T,
    /// It is of the version that the group has.
    is_as_listed: bool,
}

impl Context {
    async fn find_subgroups(self, queue: JobQueue) -> Result<Finding<Arc<Subgroup>>> {
        let everyone: Vec<usize> = (0..self.members.len()).collect();
        let headers = self.read_each(&everyone, &queue, read_header).await?;
        let mut by_header: HashMap<Option<Digest>, Vec<usize>> = HashMap::new();
        for at in everyone {
            if let Some(&header) = headers.by_member.get(&at) {
                by_header.entry(header).or_default().push(at);
            }
        }
        let mut by_member = HashMap::new();
        for members in by_header.into_values() {
            let subgroup = Arc::new(Subgroup { members, schemas: Memo::default() });
            by_member.extend(subgroup.members.iter().map(|&at| (at, subgroup.clone())));
        }
        Ok(Finding { by_member, missed: headers.missed })
    }

    async fn find_schemas(&self, members: &[usize], queue: JobQueue) -> Result<Finding<Arc<GroupSchema>>> {
        let to_read = if members.len() > 1 { members } else { &[] };
        let Finding { by_member: evidence, missed } = self.read_each(to_read, &queue, read_evidence).await?;
        let mut surveyed: Vec<usize> =
            members.iter().copied().filter(|at| evidence.contains_key(at)).collect();
        let add =
            |schema: &mut SharedSchema, at: usize| schema.add(&evidence[&at], &self.members[at].settings);
        let merged = |members: &[usize]| {
            let mut schema = SharedSchema::default();
            members.iter().for_each(|&at| add(&mut schema, at));
            schema
        };
        let shared = merged(&surveyed);

        surveyed.sort_by_key(|&at| self.members[at].stamp.mtime);
        let (mut so_far, mut changed_at) = (SharedSchema::default(), SystemTime::UNIX_EPOCH);
        for &at in &surveyed {
            let before = so_far.key();
            add(&mut so_far, at);
            if so_far.key() != before {
                changed_at = self.members[at].stamp.modified();
            }
        }
        let schema = Arc::new(GroupSchema { key: shared.key(), shared: Arc::new(shared), changed_at });
        let differing = surveyed.into_iter().filter(|&at| merged(&[at]).key() != schema.key);
        Ok(Finding { by_member: differing.map(|at| (at, schema.clone())).collect(), missed })
    }

    /// Reads several members at once, since each may be too small to keep the pool busy.
    async fn read_each<T: Send + 'static, F: Future<Output = Result<Reading<T>>> + Send + 'static>(
        &self,
        members: &[usize],
        queue: &JobQueue,
        read: fn(SourceFile, Arc<Resources>, JobQueue) -> F,
    ) -> Result<Finding<T>> {
        let tasks = members.iter().map(|&at| {
            let reading = read(self.members[at].clone(), self.resources.clone(), queue.clone());
            queue.spawn(LIGHT, async move { Ok((at, guarded(reading).await)) })
        });
        let (mut finding, mut done) = (Finding { by_member: HashMap::new(), missed: Vec::new() }, 0);
        let take = |(at, reading): (usize, Result<Reading<T>>)| {
            let member = &self.members[at];
            let is_as_listed = match reading {
                Ok(Reading { value, is_as_listed }) => {
                    finding.by_member.insert(at, value);
                    is_as_listed
                }
                Err(fault) if is_out_of_reach(&fault) => false,
                // For want of room or descriptors, say. It would be readable a moment later.
                Err(fault) if fault.is_transient() => return Err(fault),
                Err(_) => member.location.target_stamp().is_ok_and(|now| now.is_same_version(&member.stamp)),
            };
            if !is_as_listed {
                finding.missed.push(at);
            }
            done += 1;
            self.progress.set(done, members.len() as u64);
            Ok(())
        };
        queue.in_order(tasks, take).await?;
        Ok(finding)
    }
}

/// Whether a file is gone, closed to the daemon or edited without pause. Its siblings need not fail for that.
fn is_out_of_reach(fault: &Fault) -> bool {
    const ERRNOS: [i32; 6] =
        [libc::EACCES, libc::EPERM, libc::ENOENT, libc::ENOTDIR, libc::ELOOP, libc::ESTALE];
    match fault.cause() {
        Fault::Io { cause, .. } => cause.raw_os_error().is_none_or(|errno| ERRNOS.contains(&errno)),
        other => matches!(other, Fault::Changed),
    }
}

/// A key that is equal for members that are typed together: `None` if all are.
async fn read_header(
    member: SourceFile,
    resources: Arc<Resources>,
    _: JobQueue,
) -> Result<Reading<Option<Digest>>> {
    /// Enough of a compressed source to hold its header and the rows that show it to be one.
    const START: u64 = 4 << 20;
    let key = |source: &SourceFile| Digest::of(&("header", source.key()));
    if member.settings.schema == SchemaScope::Union {
        return Ok(Reading { value: None, is_as_listed: true });
    }
    if let Some(header) = resources.load(key(&member)) {
        return Ok(Reading { value: Some(*header), is_as_listed: true });
    }
    let source = Source::open(&member, &resources)?;
    source.settle().await;
    let header = (shared_typing(&member)?.header_key)(&source.start(START).await?, &member.settings)?;
    let is_unchanged = source.is_unchanged();
    if is_unchanged {
        resources.store(key(&source.seen), &Arc::new(header), Keep::OnDiskLater);
    }
    Ok(Reading {
        value: Some(header),
        is_as_listed: is_unchanged && source.seen.stamp.is_same_version(&member.stamp),
    })
}

async fn read_evidence(
    member: SourceFile,
    resources: Arc<Resources>,
    queue: JobQueue,
) -> Result<Reading<Arc<FileEvidence>>> {
    let found = evidence_of(&member, &resources, &queue).await?;
    Ok(Reading { value: found.output, is_as_listed: found.source.seen.stamp.is_same_version(&member.stamp) })
}
