//! Holds one version of a busy source for a moment, for all callers.
//!
//! A source that grows faster than it can be measured would otherwise be measured for every call, and the
//! processes of one job would each get another version. Within one process, `fuse/queries.rs` does more.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::segments::Twin;
use super::spec::Spec;
use super::version::Version;
use crate::fs::Stamp;

/// No version is held for longer, so that a change still shows within a second.
pub(crate) const LONGEST: Duration = Duration::from_millis(900);
/// After this long, a version ends at the first pause between its callers.
const USUAL: Duration = Duration::from_millis(400);
const PAUSE: Duration = Duration::from_millis(100);

/// By name, the twins whose sources grew while they were measured.
#[derive(Default)]
pub(super) struct Growing(HashMap<PathBuf, Held>);

pub(super) struct Held {
    spec: Spec,
    twin: Arc<Twin>,
    since: Instant,
    asked: Instant,
}

/// The stamp of the source of a twin, if that is a folder or a kind of file that can be appended to.
pub(crate) fn stamp_of_log(spec: &Spec) -> Option<Stamp> {
    (spec.table.is_some() || spec.source.kind.is_lines()).then_some(spec.source.stamp)
}

pub(crate) fn has_same_rights(a: &Stamp, b: &Stamp) -> bool {
    (a.uid, a.gid, a.mode) == (b.uid, b.gid, b.mode)
}

/// Whether `later` asks for the same twin as `earlier`, but for a source that has become longer.
pub(super) fn has_only_grown(earlier: &Spec, later: &Spec) -> bool {
    let (then, now) = (&earlier.source, &later.source);
    now.stamp.has_grown_since(&then.stamp)
        && has_same_rights(&now.stamp, &then.stamp)
        && (&later.name, later.to, &now.settings) == (&earlier.name, earlier.to, &then.settings)
        && later.siblings.is_some() == earlier.siblings.is_some()
        && later.broken.is_none()
        && later.edited <= earlier.edited
}

impl Growing {
    /// Returns what was held before, to be dropped outside any lock.
    pub fn replace(&mut self, spec: &Spec, twin: Option<Arc<Twin>>) -> Option<Held> {
        let Some(twin) = twin else {
            return self.0.remove(&spec.name);
        };
        let now = Instant::now();
        self.0.insert(spec.name.clone(), Held { spec: spec.clone(), twin, since: now, asked: now })
    }

    pub fn version(&mut self, spec: &Spec) -> Option<Version> {
        let held = self.0.get_mut(&spec.name).filter(|held| !held.twin.is_discarded())?;
        let limit = if held.asked.elapsed() < PAUSE { LONGEST } else { USUAL };
        let is_still_growing = !spec.source.stamp.time_until(LONGEST).is_zero();
        (held.since.elapsed() < limit && is_still_growing && has_only_grown(&held.spec, spec)).then(|| {
            held.asked = Instant::now();
            held.twin.version
        })
    }

    pub fn take_expired(&mut self) -> Vec<Held> {
        self.0.extract_if(|_, held| held.since.elapsed() > LONGEST).map(|(_, held)| held).collect()
    }
}
