//! The rules in force, which follow their file as it is edited.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;

use super::Anchor;
use crate::error::{Fault, IoContext, Result};
use crate::format::Format;
use crate::options::Options;
use crate::settings::{CONFIG_NAME, Overrides, Rules, SchemaScope, Settings};
use crate::twin::{Links, Stamp};

const LARGEST: u64 = 64 << 20;
/// The edits that are remembered, to tell which of them last changed a source's settings.
const HISTORY: usize = 16;

pub(super) struct LiveConfig {
    path: PathBuf,
    links: Links,
    /// It was named by the user, so its absence is a fault.
    is_required: bool,
    state: Mutex<State>,
}

struct State {
    /// Of the file when it was read, or `Some(None)` if there was none. `None` asks to read it again.
    seen: Option<Option<Stamp>>,
    text: String,
    config: Arc<Config>,
}

#[derive(Clone)]
pub(super) struct Config {
    /// Rises with each edit.
    pub generation: u64,
    /// Why the file cannot be used as it is now. Twins then fail, rather than use stale rules.
    pub broken: Option<Fault>,
    pub declares_csv: bool,
    /// The last good rules come last, each with the time of its edit.
    history: Vec<(Arc<Rules>, SystemTime)>,
    defaults: Settings,
    overrides: Overrides,
    /// What comes before a path, if rules may match any tail of the whole.
    unknown_root: Option<PathBuf>,
}

impl Config {
    fn under(&self, rules: Option<&Rules>, path: &Path) -> Settings {
        let mut settings = self.defaults.clone();
        match (rules, &self.unknown_root) {
            (Some(rules), Some(root)) => rules.apply(rules.best_tail(&root.join(path)), &mut settings),
            (Some(rules), None) => rules.apply(path, &mut settings),
            (None, _) => {}
        }
        self.overrides.apply(&mut settings);
        settings
    }

    pub fn settings(&self, path: &Path) -> Settings {
        self.under(self.history.last().map(|(rules, _)| &**rules), path)
    }

    /// The time of the last edit that changed the settings of `path`.
    pub fn settled_at(&self, path: &Path) -> Option<SystemTime> {
        let (_, first_edit) = self.history.first()?;
        let now = self.settings(path);
        let differing = self.history.windows(2).rfind(|edits| self.under(Some(&edits[0].0), path) != now);
        let is_forgotten = self.history.len() == HISTORY;
        differing
            .map(|edits| edits[1].1)
            .or_else(|| (is_forgotten || self.under(None, path) != now).then_some(*first_edit))
    }
}

impl LiveConfig {
    pub fn new(root: &Path, options: &Options, anchor: Anchor) -> Result<Self> {
        let overrides = Overrides::parse(&options.assignments)?;
        let schema =
            if options.only == Some(Format::Parquet) { SchemaScope::Folder } else { SchemaScope::File };
        let config = Config {
            generation: 0,
            broken: None,
            declares_csv: overrides.sets("format"),
            history: Vec::new(),
            defaults: Settings { schema, ..Settings::default() },
            overrides,
            unknown_root: (anchor == Anchor::Unknown).then(|| root.to_owned()),
        };
        let live = Self {
            path: options.config.clone().unwrap_or(root.join(CONFIG_NAME)),
            links: if options.allow_other && options.config.is_none() {
                Links::Refuse
            } else {
                Links::Follow
            },
            is_required: options.config.is_some(),
            state: Mutex::new(State { seen: None, text: String::new(), config: Arc::new(config) }),
        };
        live.current().broken.clone().map_or(Ok(live), Err)
    }

    /// The file that the rules come from, if there is one.
    pub fn file(&self) -> Option<&Path> {
        self.path.exists().then_some(&self.path)
    }

    fn read(&self) -> Result<(String, SystemTime)> {
        let (file, stamp) = match self.links.open_regular(&self.path) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound && !self.is_required => {
                return Ok((String::new(), SystemTime::now()));
            }
            opened => opened.or_cannot("read", &self.path)?,
        };
        if stamp.size > LARGEST {
            return Err(Fault::Limit { what: "the size of the settings".into(), limit: "64 MiB".into() }
                .at(&self.path));
        }
        let mut text = String::new();
        file.take(LARGEST).read_to_string(&mut text).or_cannot("read", &self.path)?;
        Ok((text, stamp.modified()))
    }

    pub fn current(&self) -> Arc<Config> {
        let stamp = Stamp::of_target(&self.path).ok();
        let mut state = self.state.lock();
        let is_same = |seen: Option<Stamp>| {
            seen.zip(stamp).map_or(seen.is_none() && stamp.is_none(), |(a, b)| a.is_same_version(&b))
        };
        if state.seen.is_some_and(is_same) {
            return state.config.clone();
        }
        state.seen = Some(stamp).filter(|stamp| stamp.is_none_or(|stamp| stamp.time_to_settle().is_zero()));
        let mut config = Config { broken: None, ..Config::clone(&state.config) };
        let edit = self.read().and_then(|(text, time)| {
            if text != state.text {
                let rules = Rules::parse(&text).map_err(|fault| fault.at(&self.path))?;
                config.declares_csv = rules.sets("format") || config.overrides.sets("format");
                config.history.drain(..config.history.len().saturating_sub(HISTORY - 1));
                // Older rules that are moved into place are an edit all the same.
                let is_older = config.history.last().is_some_and(|&(_, last)| time <= last);
                config.history.push((Arc::new(rules), if is_older { SystemTime::now() } else { time }));
                config.generation += 1;
                state.text = text;
            }
            Ok(())
        });
        config.broken = edit.err();
        state.seen.take_if(|_| config.broken.as_ref().is_some_and(Fault::is_transient));
        state.config = Arc::new(config);
        state.config.clone()
    }
}
