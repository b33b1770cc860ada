//! Cuts a Parquet or ORC source into slices, in parallel, and finds the length of each.

use std::ops::Range;
use std::sync::{Arc, mpsc};

use super::render::{Renderer, Sink};
use crate::digest::Digest;
use crate::error::{Fault, Result};
use crate::format::layout::{Layout, Origin, Recipe, Report, Segment, Slice};
use crate::format::orc::OrcSource;
use crate::format::parquet::write::{RowGroup, Table};
use crate::format::{Conversion, Format, Measure};
use crate::pool::guarded;

const TEXT_SLICE: u64 = 2 << 20;
/// In bytes of values in memory, which are about twice those of the same rows as text.
const ROW_GROUP: u64 = 32 << 20;
/// A job hands its worker back after this much, so that other twins get their turn.
const JOB_BYTES: u64 = 16 << 20;

/// Rows of one group that one decoder goes through.
struct Piece {
    group: usize,
    rows: Range<u64>,
}

struct Measured {
    slice: Slice,
    segment: Segment,
    row_group: Option<RowGroup>,
}

pub(in crate::format) fn measure(conversion: &Conversion, measure: &Measure) -> Result<Layout> {
    if conversion.to == Format::Csv {
        let renderer = Arc::new(Renderer::open(conversion, None)?);
        let segments = slices(&renderer, conversion, measure)?.into_iter().map(|measured| measured.segment);
        let header = Segment::literal(renderer.formatter()?.header());
        return Ok(Layout::new([header].into_iter().chain(segments), Recipe::ToCsv, report(&renderer)?));
    }
    let settings = &conversion.settings;
    let natural = OrcSource::open(conversion.input.clone(), None)?;
    let mut notes = Vec::new();
    let mut table = Table::new(natural.parquet_schema(settings.profile)?, settings, &mut notes);
    loop {
        let renderer = Arc::new(Renderer::open(conversion, Some(&table))?);
        let slices = slices(&renderer, conversion, measure)?;
        if let Some(schema) = renderer.source.revised_schema() {
            table.schema = schema;
            continue;
        }
        let groups = slices.into_iter().filter_map(|measured| Some((measured.segment, measured.row_group?)));
        let mut report = report(&renderer)?;
        report.notes.extend(notes);
        return Ok(Layout::parquet(&table, groups.collect(), Recipe::ToParquet(table.clone()), report));
    }
}

fn report(renderer: &Renderer) -> Result<Report> {
    Ok(Report {
        columns: renderer.columns()?,
        rows: total_rows(renderer),
        row_groups: renderer.groups.len() as u64,
        notes: renderer.source.notes(),
        ..Report::default()
    })
}

fn total_rows(renderer: &Renderer) -> u64 {
    renderer.groups.iter().map(|group| group.rows).fold(0, u64::saturating_add)
}

fn slices(renderer: &Arc<Renderer>, conversion: &Conversion, measure: &Measure) -> Result<Vec<Measured>> {
    let mut pieces = renderer.groups.iter().enumerate().flat_map(|(at, group)| {
        // Workers in one group wait for each other's pages, so they share one only when none is left.
        let is_shared = at + measure.lane.threads() > renderer.groups.len();
        let piece_rows = if is_shared { group.piece_rows } else { group.rows };
        let starts = (0..group.rows).step_by(piece_rows.max(1) as usize);
        starts.map(move |start| Piece { group: at, rows: start..group.rows.min(start + piece_rows) })
    });
    let row_group_size = conversion.settings.row_group_size.unwrap_or(ROW_GROUP);
    let (sender, finished) = mpsc::channel();
    let start = |piece: Piece| {
        let (renderer, job, sender) = (renderer.clone(), measure.clone(), Reply(Some(sender.clone())));
        measure.lane.submit(move || sender.send(guarded(|| advance(&renderer, &job, piece, row_group_size))));
    };
    // Each piece under way holds a decoder, so there are only enough to keep the workers busy.
    let mut running = pieces.by_ref().take(measure.lane.threads() + 1).map(start).count();
    let (mut slices, mut done, total) = (Vec::new(), 0, total_rows(renderer));
    while running > 0 {
        let (measured, rest): (Vec<Measured>, Piece) = finished.recv().unwrap_or(Err(Fault::Stopped))?;
        done += measured.iter().map(|one| one.slice.rows.end - one.slice.rows.start).sum::<u64>();
        measure.observer.progress(done, total);
        slices.extend(measured);
        match Some(rest).filter(|rest| !rest.rows.is_empty()).or_else(|| pieces.next()) {
            Some(piece) => start(piece),
            None => running -= 1,
        }
    }
    slices.sort_by_key(|measured| (measured.slice.group, measured.slice.rows.start));
    Ok(slices)
}

/// Sends a job's result, or word that the job was dropped.
struct Reply<T>(Option<mpsc::Sender<Result<T>>>);

impl<T> Reply<T> {
    fn send(mut self, result: Result<T>) {
        let _ = self.0.take().map(|sender| sender.send(result));
    }
}

impl<T> Drop for Reply<T> {
    fn drop(&mut self) {
        let _ = self.0.take().map(|sender| sender.send(Err(Fault::Stopped)));
    }
}

/// Measures the next few slices of `piece`, and returns them with what is left of it.
fn advance(
    renderer: &Renderer,
    measure: &Measure,
    mut piece: Piece,
    row_group_size: u64,
) -> Result<(Vec<Measured>, Piece)> {
    let (mut slices, mut bytes) = (Vec::new(), 0);
    while !piece.rows.is_empty() && bytes < JOB_BYTES {
        let (mut sink, enough) = match renderer.target {
            Some(_) => (Sink::Columns(Vec::new()), row_group_size),
            None if measure.observer.wants_text() => {
                (Sink::text((TEXT_SLICE + TEXT_SLICE / 8) as usize), TEXT_SLICE)
            }
            None => (Sink::Length(0), TEXT_SLICE),
        };
        let slice = renderer.pour(piece.group, piece.rows.clone(), enough, &mut sink)?;
        piece.rows.start = slice.rows.end;
        let len = sink.size();
        bytes += len;
        let (origin, follows_on) = (Origin::Rows(slice.clone()), slice.rows.start > 0);
        let (segment, row_group) = if let Sink::Columns(columns) = sink {
            let (bytes, row_group) = renderer.encode(&slice, columns)?;
            (Segment::row_group(&bytes, origin, &*measure.observer), Some(row_group))
        } else {
            let key = Digest::of(&(measure.salt, &slice));
            if let Sink::Text(text) = sink {
                measure.observer.keep(key, fitted(text));
            }
            (Segment { offset: 0, len, key, is_dear: false, follows_on, origin }, None)
        };
        slices.push(Measured { slice, segment, row_group });
    }
    Ok((slices, piece))
}

/// A cache weighs bytes by their length, so they must not hide much spare room.
fn fitted(text: Vec<u8>) -> bytes::Bytes {
    if text.capacity() > text.len() + text.len() / 8 {
        bytes::Bytes::copy_from_slice(&text)
    } else {
        text.into()
    }
}
