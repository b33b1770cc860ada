//! Cuts a Parquet or ORC source into slices, in parallel, and finds the length of each.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Group;
use super::render::{Renderer, Sink};
use crate::digest::Digest;
use crate::error::Result;
use crate::format::layout::{Layout, Origin, Recipe, Report, Segment, Slice};
use crate::format::orc::OrcSource;
use crate::format::parquet::write::{RowGroup, Table};
use crate::format::{Conversion, Format, Measure};
use crate::pool::{HEAVY, LIGHT, pause};

const TEXT_SLICE: u64 = 2 << 20;
/// In bytes of values in memory, which are about twice those of the same rows as text.
const ROW_GROUP: u64 = 32 << 20;
/// A task pauses after this much, so that other twins get their turn.
const TURN_BYTES: u64 = 16 << 20;

/// Rows of one group that one decoder goes through.
struct Piece {
    group: usize,
    rows: Range<u64>,
}

struct Measured {
    segment: Segment,
    row_group: Option<RowGroup>,
}

pub(in crate::format) async fn measure(conversion: &Conversion, measure: &Measure) -> Result<Layout> {
    if conversion.to == Format::Csv {
        let renderer = Arc::new(Renderer::open(conversion, None)?);
        let segments =
            slices(&renderer, conversion, measure).await?.into_iter().map(|measured| measured.segment);
        let header = Segment::literal(renderer.formatter()?.header());
        return Ok(Layout::new([header].into_iter().chain(segments), Recipe::ToCsv, report(&renderer)?));
    }
    let settings = &conversion.settings;
    let natural = OrcSource::open(conversion.input.clone(), None)?;
    let mut notes = Vec::new();
    let mut table = Table::new(natural.parquet_schema(settings.profile)?, settings, &mut notes);
    loop {
        let renderer = Arc::new(Renderer::open(conversion, Some(&table))?);
        let slices = slices(&renderer, conversion, measure).await?;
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

/// What the pieces of one source have in common.
struct Pass {
    renderer: Arc<Renderer>,
    measure: Measure,
    row_group_size: u64,
    total_rows: u64,
    rows_done: AtomicU64,
}

async fn slices(
    renderer: &Arc<Renderer>,
    conversion: &Conversion,
    measure: &Measure,
) -> Result<Vec<Measured>> {
    let pass = Arc::new(Pass {
        renderer: renderer.clone(),
        measure: measure.clone(),
        row_group_size: conversion.settings.row_group_size.unwrap_or(ROW_GROUP),
        total_rows: total_rows(renderer),
        rows_done: AtomicU64::new(0),
    });
    let weight = conversion.input.len().saturating_mul(4).clamp(LIGHT, HEAVY);
    let pieces = pieces(&renderer.groups, measure.queue.threads());
    let tasks = pieces.map(|piece| measure.queue.spawn(weight, pass.clone().measure_piece(piece)));
    let mut slices = Vec::new();
    let take = |measured| {
        slices.extend(measured);
        Ok(())
    };
    measure.queue.in_order(tasks, take).await?;
    Ok(slices)
}

fn pieces(groups: &[Group], threads: usize) -> impl Iterator<Item = Piece> + Send {
    groups.iter().enumerate().flat_map(move |(at, group)| {
        // Workers in one group wait for each other's pages, so they share one only when none is left.
        let is_shared = at + threads > groups.len();
        let piece_rows = if is_shared { group.piece_rows } else { group.rows };
        let starts = (0..group.rows).step_by(piece_rows.max(1) as usize);
        starts.map(move |start| Piece { group: at, rows: start..group.rows.min(start + piece_rows) })
    })
}

impl Pass {
    async fn measure_piece(self: Arc<Self>, piece: Piece) -> Result<Vec<Measured>> {
        let mut cursor = self.renderer.cursor_at(piece.group, piece.rows.start)?;
        let (mut slices, mut bytes_this_turn) = (Vec::new(), 0);
        while cursor.row < piece.rows.end {
            if bytes_this_turn >= TURN_BYTES {
                pause(cursor.weight()).await;
                bytes_this_turn = 0;
            }
            let (mut sink, enough) = match self.renderer.target {
                Some(_) => (Sink::Columns(Vec::new()), self.row_group_size),
                None if self.measure.observer.wants_text() => {
                    (Sink::text((TEXT_SLICE + TEXT_SLICE / 8) as usize), TEXT_SLICE)
                }
                None => (Sink::Length(0), TEXT_SLICE),
            };
            let slice = self.renderer.read_slice(&mut cursor, piece.rows.end, enough, &mut sink)?;
            bytes_this_turn += sink.size();
            let rows = slice.rows.end - slice.rows.start;
            self.measure.observer.progress(self.rows_done.fetch_add(rows, Relaxed) + rows, self.total_rows);
            slices.push(self.finish_slice(slice, sink)?);
        }
        self.renderer.put_back(cursor);
        Ok(slices)
    }

    fn finish_slice(&self, slice: Slice, sink: Sink) -> Result<Measured> {
        let (len, observer) = (sink.size(), &*self.measure.observer);
        if let Sink::Columns(columns) = sink {
            let (bytes, row_group) = self.renderer.encode(&slice, columns)?;
            let segment = Segment::row_group(&bytes, Origin::Rows(slice), observer);
            return Ok(Measured { segment, row_group: Some(row_group) });
        }
        let key = Digest::of(&(self.measure.salt, &slice));
        if let Sink::Text(text) = sink {
            observer.keep(key, fitted(text));
        }
        let (continues_decoder, origin) = (slice.rows.start > 0, Origin::Rows(slice));
        let segment = Segment { offset: 0, len, key, cache_on_disk: false, continues_decoder, origin };
        Ok(Measured { segment, row_group: None })
    }
}

/// A cache weighs bytes by their length, so they must not hide much spare room.
fn fitted(text: Vec<u8>) -> bytes::Bytes {
    if text.capacity() > text.len() + text.len() / 8 {
        bytes::Bytes::copy_from_slice(&text)
    } else {
        text.into()
    }
}
