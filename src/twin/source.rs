//! An open source, and the care that it takes to read one that others may be writing.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Engine;
use super::stamp::{Links, Stamp};
use crate::digest::Digest;
use crate::error::{Fault, IoContext, Result};
use crate::format::input::Input;
use crate::format::layout::Extent;
use crate::format::{CONVERTER_VERSION, Conversion, Format, Kind, unpack};
use crate::pool::{Lane, Turn};
use crate::settings::Settings;

/// How long a file that ends in mid-line is watched for more.
const PAUSE_IN_WRITING: Duration = Duration::from_millis(250);
const ATTEMPTS: usize = 5;

/// A source as it was last seen.
#[derive(Clone)]
pub(crate) struct SourceFile {
    /// Absolute.
    pub path: PathBuf,
    pub links: Links,
    pub kind: Kind,
    pub stamp: Stamp,
    pub settings: Arc<Settings>,
}

impl SourceFile {
    /// It holds no device or inode number, so that hosts can share a cache.
    pub fn key(&self) -> Digest {
        let versions = (CONVERTER_VERSION, parquet::file::properties::DEFAULT_CREATED_BY);
        let Stamp { size, mtime, ctime, .. } = self.stamp;
        Digest::of(&(versions, self.path.as_os_str(), size, mtime, ctime, self.kind, &*self.settings))
    }
}

pub(super) struct Source {
    /// With the stamp that it had when it was opened.
    pub seen: SourceFile,
    file: Arc<File>,
    raw: Input,
    /// What the formats read: `raw` itself, or a decoded copy.
    plain: Mutex<Option<Input>>,
}

/// Writes a decoded copy in the place of a worker, and queues for one again every few MiB.
struct Paced<'a> {
    file: &'a File,
    lane: Option<&'a Lane>,
    turn: Option<Turn>,
    left: usize,
}

impl Write for Paced<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.left == 0 {
            self.turn = self.lane.map(|lane| lane.turn(self.turn.take()));
            self.left = 8 << 20;
        }
        self.left = self.left.saturating_sub(bytes.len());
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

enum Change {
    None,
    Grew,
    /// Another file took its name, which leaves this one as it was.
    Unlinked,
    Other,
}

impl Source {
    pub fn open(wanted: &SourceFile, engine: &Engine) -> Result<Self> {
        let (file, stamp) = wanted.links.open_regular(&wanted.path).or_cannot("open", &wanted.path)?;
        let file = Arc::new(file);
        Ok(Self {
            seen: SourceFile { stamp, ..wanted.clone() },
            raw: Input::new(file.clone(), stamp.size, engine.counters.source_bytes.clone()),
            plain: Mutex::default(),
            file,
        })
    }

    pub fn needs_copy(&self) -> Result<bool> {
        match self.seen.kind {
            Kind::Csv(packing) => unpack::is_needed(&self.raw, packing, &self.seen.settings),
            Kind::Parquet | Kind::Orc => Ok(false),
        }
    }

    /// Whether [`Self::conversion`] would return without decoding the source, or waiting for that.
    pub fn is_ready(&self) -> bool {
        self.plain.try_lock().is_some_and(|plain| plain.is_some()) || !self.needs_copy().unwrap_or(false)
    }

    /// The source as plain input, or at least the first `enough` bytes of that. With a `lane`,
    /// decoding takes turns with the pool's other work.
    pub fn decode(&self, engine: &Engine, enough: u64, lane: Option<&Lane>) -> Result<Input> {
        let (Kind::Csv(packing), true) = (self.seen.kind, self.needs_copy()?) else {
            return Ok(self.raw.clone());
        };
        let in_cache = engine.disk.as_ref().and_then(|disk| disk.scratch_file().ok());
        let copy = in_cache.map_or_else(tempfile::tempfile, Ok);
        let copy = copy.or_cannot("make a file for the decoded copy of", &self.seen.path)?;
        let encoding = unpack::unpack(
            &self.raw,
            packing,
            &self.seen.settings,
            enough,
            &mut Paced { file: &copy, lane, turn: None, left: 0 },
        )?;
        engine.counters.decodes.fetch_add(1, Relaxed);
        let len = copy.metadata().or_cannot("read the decoded copy of", &self.seen.path)?.len();
        let mut input = Input::new(Arc::new(copy), len, Arc::default());
        input.encoding = encoding;
        Ok(input)
    }

    pub fn plain(&self, engine: &Engine, lane: Option<&Lane>) -> Result<Input> {
        let mut plain = self.plain.lock();
        match &*plain {
            Some(input) => Ok(input.clone()),
            None => Ok(plain.insert(self.decode(engine, u64::MAX, lane)?).clone()),
        }
    }

    pub fn conversion(&self, engine: &Engine, to: Format) -> Result<Conversion> {
        Ok(Conversion {
            input: self.plain(engine, None)?,
            from: self.seen.kind,
            to,
            settings: self.seen.settings.clone(),
            parking: engine.parking.clone(),
        })
    }

    fn change(&self) -> Change {
        let (then, Ok(now)) = (self.seen.stamp, Stamp::of_file(&self.file)) else {
            return Change::Other;
        };
        if now.is_same_version(&then) {
            Change::None
        } else if now.size > then.size {
            Change::Grew
        } else if (now.size, now.mtime) == (then.size, then.mtime)
            && self.file.metadata().is_ok_and(|file| file.nlink() == 0)
        {
            Change::Unlinked
        } else {
            Change::Other
        }
    }

    pub fn has_grown(&self) -> bool {
        matches!(self.change(), Change::Grew)
    }

    pub fn is_unchanged(&self) -> bool {
        matches!(self.change(), Change::None | Change::Unlinked)
    }

    /// Whether it has grown, or does so within a writer's pause of its last change.
    fn grows_soon(&self) -> bool {
        let deadline = Instant::now() + self.seen.stamp.time_until(PAUSE_IN_WRITING);
        while matches!(self.change(), Change::None) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(10));
        }
        self.has_grown()
    }

    /// Runs `pass` over one version of the source. It is told whether the source is growing, and
    /// returns the extents that it read. Gives `None` if the source was edited meanwhile.
    fn read_once<T>(
        &self,
        engine: &Engine,
        lane: &Lane,
        to: Format,
        pass: &impl Fn(&Conversion, bool) -> Result<(T, Vec<Extent>)>,
    ) -> Result<Option<T>> {
        std::thread::sleep(self.seen.stamp.time_to_settle());
        let is_text = matches!(self.seen.kind, Kind::Csv(_));
        // A decoded copy stands still, so it is the bytes behind it that have to be checked.
        let packed = self.needs_copy()?.then(|| Extent::read(&self.raw, 0..self.raw.len())).transpose()?;
        let len = self.plain(engine, Some(lane))?.len();
        let conversion = self.conversion(engine, to)?;
        let ends_a_line = matches!(conversion.input.read(len.saturating_sub(1)..len)?[..], [b'\n' | b'\r']);
        let mut is_growing = is_text && !ends_a_line && self.grows_soon();
        let mut result = pass(&conversion, is_growing);
        // A line end inside quotes hides an unfinished record until the pass reaches it.
        if is_text && !is_growing && (!ends_a_line || result.is_err()) && self.grows_soon() {
            is_growing = true;
            result = pass(&conversion, is_growing);
        }
        match self.change() {
            Change::None | Change::Unlinked => Ok(Some(result?.0)),
            Change::Grew | Change::Other if is_text => {
                let (value, extents) = result?;
                let (input, extents) =
                    packed.map_or((&conversion.input, extents), |packed| (&self.raw, vec![packed]));
                let is_intact = |extent: &Extent| {
                    Extent::read(input, extent.range.clone()).is_ok_and(|now| now == *extent)
                };
                // Bytes that are still there prove an append only if the file has not been cut back.
                let is_as_long = self.file.metadata().is_ok_and(|now| now.len() >= self.seen.stamp.size);
                Ok((is_as_long && extents.iter().all(is_intact)).then_some(value))
            }
            Change::Grew | Change::Other => Ok(None),
        }
    }
}

/// Opens a source and gets something of it: through `recall` if that has it, or else through `pass`,
/// which sees one version of the source and is run again if it did not. Also returns whether the
/// result is new.
pub(super) fn read_steadily<T>(
    wanted: &SourceFile,
    engine: &Engine,
    lane: &Lane,
    to: Format,
    recall: impl Fn(&SourceFile) -> Option<T>,
    pass: impl Fn(&SourceFile, &Conversion, bool) -> Result<(T, Vec<Extent>)>,
) -> Result<(Source, T, bool)> {
    let mut last_fault = Fault::Changed;
    for _ in 0..ATTEMPTS {
        let source = Source::open(wanted, engine)?;
        if let Some(known) = recall(&source.seen) {
            return Ok((source, known, false));
        }
        match source
            .read_once(engine, lane, to, &|conversion, is_growing| pass(&source.seen, conversion, is_growing))
        {
            Ok(Some(value)) => return Ok((source, value, true)),
            Err(fault) if source.is_unchanged() => return Err(fault),
            // A file that is bad and growing is bad at each attempt, and then that is the cause.
            Err(fault) if fault.to_string() == last_fault.to_string() && !fault.is_transient() => {
                return Err(fault);
            }
            Err(fault) => last_fault = fault,
            Ok(None) => last_fault = Fault::Changed,
        }
    }
    Err(Fault::Changed)
}
