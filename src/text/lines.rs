//! Lays the cells of several columns out as lines.

use super::cells::{STRIDE, Span};
use crate::simd::{Compare, Kernel, dispatch};

/// What stands between the cells of a line.
pub(crate) enum Separators {
    Delimiter(u8),
    /// One before each cell.
    Labels(Vec<Label>),
}

/// Labels are copied this many bytes at a time.
const LABEL_STRIDE: usize = 32;

/// Text that every line has before one column's cell.
pub(crate) struct Label {
    /// The first bytes of `text`, padded.
    start: [u8; LABEL_STRIDE],
    text: Vec<u8>,
}

impl Label {
    pub fn new(text: Vec<u8>) -> Self {
        Self { start: std::array::from_fn(|at| text.get(at).copied().unwrap_or(0)), text }
    }
}

impl Separators {
    /// The bytes that they add to a line of so many cells.
    pub(super) fn length(&self, columns: usize) -> usize {
        match self {
            Self::Delimiter(_) => columns.saturating_sub(1),
            Self::Labels(labels) => labels.iter().map(|label| label.text.len()).sum(),
        }
    }
}

/// A column's finished text, and where each row's cell is in it.
pub(super) type Texts<'a> = (&'a [u8], &'a [Span]);

/// Appends the `rows` lines that `columns` make.
///
/// A wide table is done in bands of columns, since a row of it touches more cache lines than stay
/// at hand until the next row.
pub(super) fn interleave(
    columns: &[Texts],
    rows: usize,
    separators: &Separators,
    line_end: &[u8],
    out: &mut Vec<u8>,
) {
    const BAND: usize = 24;
    let mut ends = vec![separators.length(columns.len()) + line_end.len(); rows];
    let mut longest = Vec::with_capacity(columns.len());
    for (_, spans) in columns {
        ends.iter_mut().zip(*spans).for_each(|(len, span)| *len += span.len as usize);
        longest.push(spans.iter().fold(0, |all, span| all | span.len));
    }
    let mut end = out.len();
    let mut cursors = Vec::with_capacity(rows);
    for len in &mut ends {
        cursors.push(end);
        end += *len;
        *len = end;
    }
    out.resize(end + STRIDE, 0);
    for (at, (columns, longest)) in columns.chunks(BAND).zip(longest.chunks(BAND)).enumerate() {
        let longest = longest.iter().fold(0, |all, len| all | len);
        let band = Band { columns, longest, cursors: &mut cursors, ends: &ends, out };
        match separators {
            Separators::Delimiter(delimiter) => dispatch(Delimited(band, *delimiter)),
            Separators::Labels(labels) => dispatch(Labelled(band, &labels[at * BAND..])),
        }
    }
    for (back, &byte) in line_end.iter().rev().enumerate() {
        for end in &ends {
            out[end - 1 - back] = byte;
        }
    }
    out.truncate(end);
}

/// Some columns, and the lines to write them into.
struct Band<'a> {
    columns: &'a [Texts<'a>],
    /// No cell is longer.
    longest: u32,
    /// For each row, where the band starts and where the row ends.
    cursors: &'a mut [usize],
    ends: &'a [usize],
    out: &'a mut [u8],
}

/// Writes a delimiter after each cell. The line's end later takes the place of its last.
struct Delimited<'a>(Band<'a>, u8);

impl Kernel for Delimited<'_> {
    type Output = ();

    #[inline(always)]
    fn run(self, _: impl Compare) {
        match self.0.longest {
            0..16 => self.write::<16>(),
            16..32 => self.write::<32>(),
            _ => self.write::<STRIDE>(),
        }
    }
}

impl Delimited<'_> {
    #[inline(always)]
    fn write<const N: usize>(self) {
        let Self(Band { columns, cursors, ends, out, .. }, delimiter) = self;
        for (row, (cursor, &end)) in cursors.iter_mut().zip(ends).enumerate() {
            // Copying by strides runs over into the next row, which an earlier band has begun.
            let mut next_row = [0; N];
            next_row.copy_from_slice(&out[end..end + N]);
            let mut at = *cursor;
            for (text, spans) in columns {
                let (from, len) = (spans[row].start as usize, spans[row].len as usize);
                let to = &mut out[at..at + N];
                to.copy_from_slice(&text[from..from + N]);
                if len < N {
                    to[len] = delimiter;
                } else {
                    out[at..at + len].copy_from_slice(&text[from..from + len]);
                    out[at + len] = delimiter;
                }
                at += len + 1;
            }
            *cursor = at;
            out[end..end + N].copy_from_slice(&next_row);
        }
    }
}

/// Writes a label before each cell.
struct Labelled<'a>(Band<'a>, &'a [Label]);

impl Kernel for Labelled<'_> {
    type Output = ();

    #[inline(always)]
    fn run(self, _: impl Compare) {
        match self.0.longest as usize {
            0..LABEL_STRIDE => self.write::<LABEL_STRIDE>(),
            _ => self.write::<STRIDE>(),
        }
    }
}

impl Labelled<'_> {
    /// `N` is at least [`LABEL_STRIDE`], so no copy runs further into the next row than `N` bytes.
    #[inline(always)]
    fn write<const N: usize>(self) {
        let Self(Band { columns, cursors, ends, out, .. }, labels) = self;
        for (row, (cursor, &end)) in cursors.iter_mut().zip(ends).enumerate() {
            let mut next_row = [0; N];
            next_row.copy_from_slice(&out[end..end + N]);
            let mut at = *cursor;
            for ((text, spans), label) in columns.iter().zip(labels) {
                out[at..at + LABEL_STRIDE].copy_from_slice(&label.start);
                if label.text.len() > LABEL_STRIDE {
                    out[at..at + label.text.len()].copy_from_slice(&label.text);
                }
                at += label.text.len();
                let (from, len) = (spans[row].start as usize, spans[row].len as usize);
                out[at..at + N].copy_from_slice(&text[from..from + N]);
                if len > N {
                    out[at..at + len].copy_from_slice(&text[from..from + len]);
                }
                at += len;
            }
            *cursor = at;
            out[end..end + N].copy_from_slice(&next_row);
        }
    }
}
