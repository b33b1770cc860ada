//! Where the data of a source ends: before blank lines, a footer, a SQL shell's count of rows or DOS's end mark.

use std::ops::Range;

use super::MAX_RECORD;
use super::split::{Dialect, count_lines, next_line};
use crate::error::{Fault, Result, excerpt};
use crate::model::Input;

/// What was found after the data, with no setting.
#[derive(Clone, Default)]
pub(super) struct Trailer {
    /// Those that are not blank.
    pub lines: u64,
    pub row_count: Option<RowCount>,
    /// The lines between the data and the byte 0x1A, if there is one.
    pub end_mark: Option<u64>,
}

/// A line such as `(3 rows affected)`. Only the right number proves it to be no data.
#[derive(Clone)]
pub(super) struct RowCount {
    pub rows: u64,
    pub excerpt: String,
    pub lines_after_data: u64,
}

/// Takes a trailer off the end of `data`, and returns it with where the rest ends.
pub(super) fn take_trailer(input: &Input, data: Range<u64>, dialect: Dialect) -> Result<(Trailer, u64)> {
    const END_MARK: u8 = 0x1a;
    let start = data.end.saturating_sub(1024).max(data.start);
    let tail = input.read(start..data.end)?;
    let line_start = |text: &[u8]| memchr::memrchr2(b'\n', b'\r', text).map_or(0, |end| end + 1);
    let mut rest = tail.trim_ascii_end();
    while let Some(before) = rest.strip_suffix(&[END_MARK]) {
        rest = before;
    }
    let end_mark = Some(rest.len()).filter(|&at| tail.get(at) == Some(&END_MARK));
    rest = rest.trim_ascii_end();
    if [&b"Completion time: "[..], b"Time: ", b"Elapsed: "]
        .iter()
        .any(|word| rest[line_start(rest)..].starts_with(word))
    {
        rest = rest[..line_start(rest)].trim_ascii_end();
    }
    let (count_at, last_line) = (line_start(rest), &rest[line_start(rest)..]);
    let rows = stated_rows(last_line);
    let kept = rows.map(|_| count_at).or(end_mark).unwrap_or(tail.len());
    let end = data_end(input, data.start..start + kept as u64, dialect, 0)?;
    let lines_before = |at: usize| count_lines(&tail[(end.saturating_sub(start) as usize).min(at)..at]);
    let lines = tail[rows.map_or(line_start(&tail[..kept]), |_| kept)..].split(|byte| b"\r\n".contains(byte));
    // An end mark right after the last value has no line of its own.
    let lines = lines.skip(usize::from(rows.is_none() && line_start(&tail[..kept]) < kept));
    let trailer = Trailer {
        lines: lines.filter(|line| !line.trim_ascii().is_empty()).count() as u64,
        row_count: rows.map(|rows| RowCount {
            rows,
            excerpt: excerpt(last_line),
            lines_after_data: lines_before(count_at),
        }),
        end_mark: end_mark.map(lines_before),
    };
    Ok((trailer, end))
}

/// As psql, sqlcmd, SQL*Plus, MySQL and Db2 print it.
fn stated_rows(line: &[u8]) -> Option<u64> {
    let line = std::str::from_utf8(line).ok()?.trim().to_lowercase();
    let (line, is_enclosed) = match line.strip_prefix('(').and_then(|line| line.strip_suffix(')')) {
        Some(inner) => (inner, true),
        None => (line.trim_end_matches('.'), false),
    };
    let mut words = line.splitn(3, ' ');
    let (count, noun, verb) = (words.next()?, words.next()?, words.next());
    let is_noun =
        ["row", "record"].iter().any(|word| matches!(noun.strip_prefix(word), Some("" | "s" | "(s)")));
    let is_verb = |verb: &str| {
        ["affected", "selected", "returned", "fetched"].contains(&verb) || verb.starts_with("in set")
    };
    count.parse().ok().filter(|_| is_noun && verb.map_or(is_enclosed, is_verb))
}

/// Calls `find` with ever longer tails of `range` until it gives an answer, which is a place in the
/// tail. It is told when the tail is the whole range.
fn search_tail(input: &Input, range: Range<u64>, find: impl Fn(&[u8]) -> Option<usize>) -> Result<u64> {
    let mut len = 4096;
    loop {
        let start = range.end.saturating_sub(len).max(range.start);
        match find(&input.read(start..range.end)?) {
            Some(at) => return Ok(start + at as u64),
            None if start == range.start => return Ok(start),
            None if len > MAX_RECORD as u64 => {
                return Err(Fault::Limit {
                    what: "what has to be left out at the end of the file".into(),
                    limit: "128 MiB".into(),
                });
            }
            None => len *= 8,
        }
    }
}

pub(super) fn after_last_line_end(input: &Input) -> Result<u64> {
    search_tail(input, 0..input.len(), |tail| Some(memchr::memrchr2(b'\n', b'\r', tail)? + 1))
}

/// Where the data ends, once blank lines and `footer` other lines are taken off its end.
pub(super) fn data_end(input: &Input, data: Range<u64>, dialect: Dialect, footer: u64) -> Result<u64> {
    let is_delimiter = |byte: u8| Some(byte) == dialect.delimiter.byte();
    let is_blank = |byte: u8| byte.is_ascii_whitespace() && !is_delimiter(byte);
    search_tail(input, data, |tail| {
        let mut end = tail.len();
        let mut left = footer;
        while left > 0 {
            let last = tail[..end].iter().rposition(|&byte| !is_blank(byte) && !is_delimiter(byte))?;
            end = memchr::memrchr2(b'\n', b'\r', &tail[..last])?;
            left -= u64::from(Some(tail[end + 1]) != dialect.comment);
        }
        let last = tail[..end].iter().rposition(|&byte| !is_blank(byte))?;
        Some(next_line(tail, last).unwrap_or(tail.len()))
    })
}
