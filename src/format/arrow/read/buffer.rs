//! One buffer of an array, which is held whole or read through a window.

use std::ops::Range;

use bytes::Bytes;

use crate::error::Result;
use crate::format::arrow::damaged;
use crate::model::Input;

/// What the windows of one record batch come to, unless it has thousands of buffers.
const WINDOWS: u64 = 16 << 20;
const LEAST_READ: u64 = 1 << 10;
const MOST_READ: u64 = 128 << 10;

pub(super) struct Buffer {
    len: u64,
    /// The bytes from `window_start` on.
    window: Bytes,
    window_start: u64,
    /// `None` if the window is the whole buffer.
    stored: Option<Stored>,
}

struct Stored {
    input: Input,
    offset: u64,
    most_read: u64,
}

impl Buffer {
    pub fn held(bytes: Bytes) -> Self {
        Self { len: bytes.len() as u64, window: bytes, window_start: 0, stored: None }
    }

    /// The bytes at `place`, as one of the `count` buffers of a record batch.
    pub fn windowed(input: &Input, place: Range<u64>, count: usize) -> Self {
        let most_read = (WINDOWS / count as u64).clamp(LEAST_READ, MOST_READ);
        let stored = Stored { input: input.clone(), offset: place.start, most_read };
        Self { len: place.end - place.start, window: Bytes::new(), window_start: 0, stored: Some(stored) }
    }

    /// The bytes that it holds now.
    pub fn weight(&self) -> usize {
        self.window.len()
    }

    pub fn check(&self, bytes: &Range<u64>) -> Result<()> {
        if bytes.start <= bytes.end && bytes.end <= self.len {
            Ok(())
        } else {
            Err(damaged("a value lies outside its buffer"))
        }
    }

    pub fn get(&mut self, bytes: Range<u64>) -> Result<&[u8]> {
        self.check(&bytes)?;
        let window = self.window_start..self.window_start + self.window.len() as u64;
        if let Some(Stored { input, offset, most_read }) = &self.stored
            && (bytes.start < window.start || bytes.end > window.end)
        {
            // Reads grow while they follow each other, and shrink again at a jump.
            let follows = (window.start..window.end + LEAST_READ).contains(&bytes.start);
            let ahead =
                if follows { 4 * (window.end - window.start) } else { 0 }.clamp(LEAST_READ, *most_read);
            let end = bytes.end.max(bytes.start + ahead).min(self.len);
            self.window = input.read(offset + bytes.start..offset + end)?.into();
            self.window_start = bytes.start;
        }
        Ok(&self.window[(bytes.start - self.window_start) as usize..(bytes.end - self.window_start) as usize])
    }

    /// The bytes of values that have `width` each.
    pub fn slots(&mut self, slots: Range<u64>, width: u64) -> Result<&[u8]> {
        self.get(slots.start.saturating_mul(width)..slots.end.saturating_mul(width))
    }

    pub fn bits(&mut self, slots: Range<u64>) -> Result<impl Iterator<Item = bool>> {
        let first = slots.start / 8;
        let bytes = self.get(first..slots.end.div_ceil(8))?;
        Ok(slots.map(move |at| bytes[(at / 8 - first) as usize] >> (at % 8) & 1 == 1))
    }
}
