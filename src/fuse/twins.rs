//! `stat`, `open` and `read` of a twin, which keep its size exact for every reader.
//!
//! Pages are only ever read through the node of a measured version, whose size the kernel has had
//! from its first lookup. An `open` of any other node waits for the measure and then answers
//! `ESTALE`, upon which the kernel looks the name up again and opens the right node. Letting the
//! first node be read would be unsafe: the kernel learns its size from short reads, and if one from
//! past the end overtakes the one that holds the end, the file gains a tail of zeros.

use std::collections::HashMap;
use std::io::IoSlice;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use fuser::{Errno, FileHandle, FopenFlags, ReplyAttr, ReplyData, ReplyOpen};
use parking_lot::Mutex;

use super::attr;
use super::callers::{Role, role};
use super::daemon::{Daemon, Handle, TRUST};
use super::nodes::{Node, Target};
use super::waits::Reply;
use crate::error::Result;
use crate::format::Format;
use crate::tree::Entry;
use crate::twin::{Links, Preview, Purpose, Reader, Spec, Twin, Version};

/// A browser starts measures of sources up to this size.
const SMALL_SOURCE: u64 = 8 << 20;
/// How long a twin is kept for a caller that was told to look again.
const RETRY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub(super) struct Caller {
    pub request: u64,
    pub pid: u32,
}

/// `head`'s hold on a twin that is not measured.
pub(super) struct Early {
    preview: Preview,
    spec: Spec,
}

/// The twins that callers will open at their second try. The kernel makes only one, so it must find
/// the version that was measured even if the source has grown since.
#[derive(Default)]
pub(super) struct Retries(Mutex<HashMap<(u32, PathBuf), Vec<Retry>>>);

#[derive(Clone)]
struct Retry {
    twin: Arc<Twin>,
    /// The node of the first try.
    node: Arc<Node>,
    since: Instant,
}

impl Retries {
    pub fn version(&self, pid: u32, path: &Path) -> Option<Version> {
        let retries = self.0.lock();
        (!retries.is_empty()).then_some(())?;
        let last = retries.get(&(pid, path.to_owned()))?.last()?;
        (pid != 0 || last.since.elapsed() < TRUST).then_some(last.twin.version)
    }

    fn add(&self, pid: u32, node: Arc<Node>, twin: Arc<Twin>) {
        let key = (pid, node.path.to_path_buf());
        self.0.lock().entry(key).or_default().push(Retry { twin, node, since: Instant::now() });
    }

    /// Callers that cannot be identified share their entries, so those are left to expire.
    fn take(&self, pid: u32, path: &Path) -> Option<Retry> {
        let (mut retries, key) = (self.0.lock(), (pid, path.to_owned()));
        if pid == 0 { retries.get(&key)?.last().cloned() } else { retries.remove(&key)?.pop() }
    }

    pub fn tidy(&self) {
        self.0.lock().retain(|_, retries| {
            retries.retain(|retry| retry.since.elapsed() < RETRY);
            !retries.is_empty()
        });
    }
}

impl Daemon {
    fn spec(&self, path: &Path) -> Result<Spec, Errno> {
        match self.tree.lookup(path) {
            Ok(Entry::Twin(spec)) => Ok(*spec),
            _ => Err(Errno::ESTALE),
        }
    }

    fn role(&self, caller: Caller) -> Role {
        if self.exact_listings { Role::Other } else { role(caller.pid) }
    }

    /// Opens `spec`, and passes the result to `then` unless the request has been answered by then.
    fn wait_for(
        self: &Arc<Self>,
        caller: Caller,
        reply: Reply,
        spec: Spec,
        then: impl FnOnce(&Self, Reply, Result<Arc<Twin>>) + Send + 'static,
    ) {
        let purpose =
            if matches!(reply, Reply::Open(_) | Reply::Data(_)) { Purpose::Read } else { Purpose::Size };
        let daemon = self.clone();
        let done = move |result| {
            if let Some(reply) = daemon.waits.take(caller.request) {
                then(&daemon, reply, result);
            }
        };
        self.waits
            .hold(caller.request, caller.pid, reply, || self.engine.open(spec, purpose, Box::new(done)));
    }

    /// An estimate would mislead whoever has the node open.
    pub fn stat_unmeasured(
        self: &Arc<Self>,
        caller: Caller,
        path: Arc<Path>,
        is_open: bool,
        reply: ReplyAttr,
    ) {
        let spec = match self.spec(&path) {
            Ok(spec) => spec,
            Err(errno) => return reply.error(errno),
        };
        let failed = attr::failed(&spec);
        let exact =
            move |outcome: Result<Version>| outcome.map_or(failed, |version| attr::measured(&path, &version));
        if let Some(outcome) = self.engine.known(&spec) {
            return reply.attr(&Duration::ZERO, &exact(outcome));
        }
        let reply = if !is_open && self.role(caller) == Role::Browser {
            let (deadline, estimate) =
                (self.listings.deadline(caller.pid), attr::unmeasured(&spec, spec.estimate()));
            if spec.cost() > SMALL_SOURCE || deadline <= Instant::now() {
                return reply.attr(
                    &Duration::ZERO,
                    &self.engine.stored(&spec).map_or(estimate, |version| exact(Ok(version))),
                );
            }
            Reply::AttrBy(reply, deadline, estimate)
        } else {
            Reply::Attr(reply)
        };
        self.wait_for(caller, reply, spec, move |_, reply, result| {
            if let Reply::Attr(reply) | Reply::AttrBy(reply, ..) = reply {
                reply.attr(&Duration::ZERO, &exact(result.map(|twin| twin.version)));
            }
        });
    }

    pub fn open_twin(self: &Arc<Self>, caller: Caller, node: Arc<Node>, reply: ReplyOpen) {
        let (version, provisional) = match &node.target {
            Target::Measured(version) => (Some(*version), None),
            Target::Provisional(provisional) => (None, Some(provisional)),
            _ => (None, None),
        };
        let retry = self.retries.take(caller.pid, &node.path);
        if let Some(twin) = version.and_then(|version| self.engine.already_open(&version)) {
            return self.opened(reply, twin, FopenFlags::FOPEN_KEEP_CACHE);
        }
        // The second try came to the same node, so there is no name to look up, as with a bind mount
        // of one file. Direct reads do not depend on the kernel's idea of the size.
        if let (Some(retry), Some(provisional)) = (retry, provisional)
            && Arc::ptr_eq(&retry.node, &node)
            && (caller.pid != 0 || provisional.made.elapsed() > TRUST)
            && self.tree.links() == Links::Follow
        {
            return match provisional.pinned.get_or_init(|| retry.twin.version).id == retry.twin.version.id {
                true => self.opened(reply, retry.twin, FopenFlags::FOPEN_DIRECT_IO),
                false => reply.error(Errno::ESTALE),
            };
        }
        let spec = match self.spec(&node.path) {
            Ok(spec) => spec,
            Err(errno) => return reply.error(errno),
        };
        if let Some(provisional) = provisional.filter(|provisional| provisional.pinned.get().is_none())
            && spec.to == Format::Csv
            && self.tree.links() == Links::Follow
            && self.engine.known(&spec).is_none()
            && self.role(caller) == Role::Head
        {
            provisional.is_open.store(true, Relaxed);
            return self.open_early(caller, spec, reply);
        }
        self.wait_for(caller, Reply::Open(reply), spec, move |daemon, reply, result| match (reply, result) {
            (Reply::Open(reply), Ok(twin))
                if version.is_some_and(|version| version.id == twin.version.id) =>
            {
                daemon.opened(reply, twin, FopenFlags::FOPEN_KEEP_CACHE);
            }
            (reply, Ok(twin)) => {
                daemon.retries.add(caller.pid, node, twin);
                reply.error(Errno::ESTALE);
            }
            (reply, Err(_)) => reply.error(Errno::EIO),
        });
    }

    fn opened(&self, reply: ReplyOpen, twin: Arc<Twin>, flags: FopenFlags) {
        reply.opened(self.handles.add(Handle::Twin(Reader::new(self.engine.clone(), twin))), flags);
    }

    fn open_early(self: &Arc<Self>, caller: Caller, spec: Spec, reply: ReplyOpen) {
        let (daemon, wanted) = (self.clone(), spec.clone());
        let done = move |preview: Result<Preview>| match (daemon.waits.take(caller.request), preview) {
            (Some(Reply::Open(reply)), Ok(preview)) => {
                let handle = daemon.handles.add(Handle::Early(Arc::new(Early { preview, spec })));
                reply.opened(handle, FopenFlags::FOPEN_DIRECT_IO);
            }
            (reply, _) => reply.into_iter().for_each(|reply| reply.error(Errno::EIO)),
        };
        self.waits.hold(caller.request, caller.pid, Reply::Open(reply), || {
            Preview::start(&self.engine, wanted, Box::new(done));
            None
        });
    }

    /// Past its preview, `head` waits for the measure like anybody else.
    pub fn read_early(
        self: &Arc<Self>,
        caller: Caller,
        handle: FileHandle,
        early: Arc<Early>,
        range: Range<u64>,
        reply: ReplyData,
    ) {
        let Preview { bytes, is_whole, stamp } = &early.preview;
        let within = |offset: u64| offset.min(bytes.len() as u64) as usize;
        if range.end <= bytes.len() as u64 || *is_whole {
            return reply.data(&bytes[within(range.start)..within(range.end)]);
        }
        let stamp = *stamp;
        self.wait_for(caller, Reply::Data(reply), early.spec.clone(), move |daemon, reply, result| {
            match (reply, result) {
                (Reply::Data(reply), Ok(twin)) if twin.version.stamp.is_same_version(&stamp) => {
                    let reader = Reader::new(daemon.engine.clone(), twin);
                    daemon.handles.replace(handle, Some(Handle::Twin(reader.clone())));
                    read(&reader, range, reply);
                }
                (reply, _) => reply.error(Errno::EIO),
            }
        });
    }
}

pub(super) fn read(reader: &Arc<Reader>, range: Range<u64>, reply: ReplyData) {
    /// With the reply's header, `writev` takes no more.
    const MOST_PIECES: usize = 1000;
    reader.read(
        range,
        Box::new(move |pieces| match pieces {
            Ok(pieces) if pieces.len() > MOST_PIECES => reply.data(&pieces.concat()),
            Ok(pieces) => {
                reply.data_vectored(&pieces.iter().map(|piece| IoSlice::new(piece)).collect::<Vec<_>>())
            }
            Err(_) => reply.error(Errno::EIO),
        }),
    );
}
