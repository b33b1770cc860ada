//! The text of a column's cells, the rule for quoting them, and their assembly into rows.

use crate::model::Strings;
use crate::simd::{Compare, Kernel, dispatch};

/// What is wrong with a column's values. It completes "column X ...".
pub(super) type Problem = &'static str;

/// The parts of the settings that decide how text looks.
#[derive(Clone)]
pub(super) struct Style {
    pub quoting: Quoting,
    pub line_end: &'static [u8],
    pub null: Vec<u8>,
}

/// Cells are copied up to this many bytes at a time, so their text has this much slack after it.
const STRIDE: usize = 64;

#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    pub start: u32,
    pub len: u32,
}

#[derive(Default)]
pub(super) struct Cells {
    pub text: Vec<u8>,
    pub spans: Vec<Span>,
    pub null: Span,
}

impl Cells {
    pub fn start(&mut self, null: &[u8]) {
        self.text.clear();
        self.spans.clear();
        self.text.extend_from_slice(null);
        self.null = Span { start: 0, len: null.len() as u32 };
    }

    /// Adds the cell that `write` appends.
    #[inline(always)]
    pub fn push(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let span = span_of(&mut self.text, write);
        self.spans.push(span);
    }

    /// Adds a cell for each of `values`.
    #[inline(always)]
    pub fn extend<T>(&mut self, values: impl Iterator<Item = T>, mut write: impl FnMut(&mut Vec<u8>, T)) {
        let mut text = std::mem::take(&mut self.text);
        self.spans.extend(values.map(|value| span_of(&mut text, |out| write(out, value))));
        self.text = text;
    }

    pub fn finish(&mut self) -> Result<(), Problem> {
        self.text.extend_from_slice(&[0; STRIDE]);
        let fits = u32::try_from(self.text.len()).is_ok();
        fits.then_some(()).ok_or("has a value that is past the limit of 4 GiB of text")
    }
}

#[inline(always)]
fn span_of(text: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) -> Span {
    let start = text.len();
    write(text);
    Span { start: start as u32, len: (text.len() - start) as u32 }
}

/// A column's finished text, and where each row's cell is in it.
pub(super) type Texts<'a> = (&'a [u8], &'a [Span]);

/// Appends the rows that `columns` make.
///
/// A wide table is done in bands of columns, since a row of it touches more cache lines than stay
/// at hand until the next row.
pub(super) fn interleave(columns: &[Texts], delimiter: u8, line_end: &[u8], out: &mut Vec<u8>) {
    const BAND: usize = 24;
    let rows = columns.first().map_or(0, |(_, spans)| spans.len());
    let mut ends = vec![columns.len() - 1 + line_end.len(); rows];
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
    for (columns, longest) in columns.chunks(BAND).zip(longest.chunks(BAND)) {
        let longest = longest.iter().fold(0, |all, len| all | len);
        dispatch(Band { columns, longest, delimiter, cursors: &mut cursors, ends: &ends, out });
    }
    for end in ends {
        (out[end - line_end.len()], out[end - 1]) = (line_end[0], b'\n');
    }
    out.truncate(end);
}

/// Some columns, to be written with a delimiter after each cell.
struct Band<'a> {
    columns: &'a [Texts<'a>],
    /// No cell is longer.
    longest: u32,
    delimiter: u8,
    /// For each row, where the band starts and where the row ends.
    cursors: &'a mut [usize],
    ends: &'a [usize],
    out: &'a mut [u8],
}

impl Kernel for Band<'_> {
    type Output = ();

    #[inline(always)]
    fn run(self, _: impl Compare) {
        match self.longest {
            0..16 => self.write::<16>(),
            16..32 => self.write::<32>(),
            _ => self.write::<STRIDE>(),
        }
    }
}

impl Band<'_> {
    #[inline(always)]
    fn write<const N: usize>(self) {
        let Self { columns, delimiter, cursors, ends, out, .. } = self;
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

/// Decides which text needs quotes.
#[derive(Clone)]
pub(super) struct Quoting {
    pub delimiter: u8,
    /// Text that would read as a null.
    null: Vec<u8>,
    /// The table has one column, so a cell is a whole line.
    is_alone: bool,
    guards_formulas: bool,
}

impl Quoting {
    pub fn new(delimiter: u8, null: &str, is_alone: bool, guards_formulas: bool) -> Self {
        Self { delimiter, null: null.into(), is_alone, guards_formulas }
    }

    #[inline]
    fn is_special(&self, byte: u8) -> bool {
        (byte == self.delimiter) | (byte == b'"') | (byte == b'\n') | (byte == b'\r')
    }

    /// The plain form of the rule, for one cell.
    pub fn put_text(&self, out: &mut Vec<u8>, text: &[u8]) {
        let is_formula =
            self.guards_formulas && text.first().is_some_and(|first| b"=+-@\t\r".contains(first));
        // On a line of its own, `\.` ends PostgreSQL's input, and spaces are skipped as blank.
        let misleads = self.is_alone && (text == b"\\." || text.trim_ascii().is_empty());
        let is_quoted = text.is_empty()
            || text == self.null
            || misleads
            || text.iter().any(|&byte| self.is_special(byte));
        out.extend(is_quoted.then_some(b'"'));
        out.extend(is_formula.then_some(b'\''));
        put_doubled(out, text);
        out.extend(is_quoted.then_some(b'"'));
    }

    /// Whether special bytes and emptiness alone decide, as the batch forms below assume.
    fn is_simple(&self) -> bool {
        self.null.is_empty() && !self.is_alone && !self.guards_formulas
    }

    /// For each string, whether it needs quotes. One pass over all their bytes finds out.
    #[inline]
    fn needs<'a>(&self, strings: &'a Strings) -> impl Iterator<Item = (std::ops::Range<usize>, bool)> + 'a {
        let special = crate::simd::find_any(&strings.data, [self.delimiter, b'"', b'\n', b'\r']);
        strings.ranges(0..strings.len()).map(move |range| {
            let is_quoted = range.is_empty() | special.any_in(range.clone());
            (range, is_quoted)
        })
    }

    pub fn put_all(&self, strings: &Strings, cells: &mut Cells) {
        if !self.is_simple() {
            return cells.extend(strings.iter(), |out, text| self.put_text(out, text));
        }
        let has_quotes = memchr::memchr(b'"', &strings.data).is_some();
        let mut text = std::mem::take(&mut cells.text);
        cells.spans.extend(self.needs(strings).map(|(range, is_quoted)| {
            // Quotes go around every cell, and the span leaves them out if they are not needed.
            let quoted = span_of(&mut text, |out| {
                out.push(b'"');
                if has_quotes && is_quoted {
                    put_doubled(out, &strings.data[range]);
                } else {
                    crate::model::append_from(out, &strings.data, range);
                }
                out.push(b'"');
            });
            let spare = u32::from(!is_quoted);
            Span { start: quoted.start.wrapping_add(spare), len: quoted.len.wrapping_sub(2 * spare) }
        }));
        cells.text = text;
    }

    /// What [`Self::put_all`] would add up to, if that is known without writing it.
    pub fn total_length(&self, strings: &Strings) -> Option<u64> {
        self.is_simple().then(|| {
            let quoted = self.needs(strings).filter(|(_, is_quoted)| *is_quoted).count();
            (strings.data.len() + 2 * quoted + memchr::memchr_iter(b'"', &strings.data).count()) as u64
        })
    }
}

fn put_doubled(out: &mut Vec<u8>, text: &[u8]) {
    let mut from = 0;
    for quote in memchr::memchr_iter(b'"', text) {
        out.extend_from_slice(&text[from..=quote]);
        from = quote;
    }
    out.extend_from_slice(&text[from..]);
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn quoting_a_batch_agrees_with_quoting_each_cell() {
        let mut rng = StdRng::seed_from_u64(2);
        let quoting = Quoting::new(b';', "", false, false);
        for _ in 0..200 {
            let alphabet = [&b"a;\"\n\r,"[..], b"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa;"]
                .choose(&mut rng)
                .unwrap()
                .to_vec();
            let mut strings = Strings::default();
            for _ in 0..rng.random_range(0..30) {
                let len = rng.random_range(0..150);
                strings.push(&(0..len).map(|_| *alphabet.choose(&mut rng).unwrap()).collect::<Vec<_>>());
            }
            let mut cells = Cells::default();
            quoting.put_all(&strings, &mut cells);
            let mut total = 0;
            for (text, span) in strings.iter().zip(&cells.spans) {
                let mut plain = Vec::new();
                quoting.put_text(&mut plain, text);
                assert_eq!(cells.text[span.start as usize..][..span.len as usize], plain);
                total += plain.len() as u64;
            }
            assert_eq!(quoting.total_length(&strings), Some(total));
        }
    }
}
