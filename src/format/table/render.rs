//! Turns a slice of rows into CSV text or into a Parquet row group.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;

use super::decoders::{Cursor, DecoderCache};
use super::{Batch, Group, Reach, TableSource};
use crate::error::{Fault, Result};
use crate::format::column::{Column, Node, leaves};
use crate::format::csv::write::Formatter;
use crate::format::layout::{ColumnReport, Slice};
use crate::format::orc::OrcSource;
use crate::format::parquet::read::ParquetSource;
use crate::format::parquet::write::{RowGroup, Table};
use crate::format::{Conversion, Kind};
use crate::settings::Settings;

pub(crate) struct Renderer {
    pub(super) source: Box<dyn TableSource>,
    pub(super) groups: Vec<Group>,
    /// The Parquet to write, or `None` for CSV.
    pub(super) target: Option<Table>,
    settings: Arc<Settings>,
    decoders: Arc<DecoderCache>,
    /// Tells its decoders from those of other renderers.
    id: u64,
    reach: Reach,
}

impl Drop for Renderer {
    fn drop(&mut self) {
        self.decoders.remove_all(self.id);
    }
}

/// Where the rows of a slice go.
pub(super) enum Sink {
    Length(u64),
    Text(Vec<u8>),
    Columns(Vec<Column>),
}

impl Sink {
    pub fn text(len: usize) -> Self {
        // The formatter writes a little past the end.
        Self::Text(Vec::with_capacity(len + 128))
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::Length(len) => *len,
            Self::Text(text) => text.len() as u64,
            Self::Columns(columns) => columns.iter().map(|column| column.weight() as u64).sum(),
        }
    }
}

impl Renderer {
    pub fn open(conversion: &Conversion, target: Option<&Table>) -> Result<Self> {
        static OPENED: AtomicU64 = AtomicU64::new(0);
        let input = conversion.input.clone();
        let source: Box<dyn TableSource> = match conversion.from {
            Kind::Orc => Box::new(OrcSource::open(input, target.map(|table| &table.schema[..]))?),
            _ => Box::new(ParquetSource::open(input)?),
        };
        Ok(Self {
            groups: source.groups(),
            source,
            target: target.cloned(),
            settings: conversion.settings.clone(),
            decoders: conversion.decoders.clone(),
            id: OPENED.fetch_add(1, Relaxed),
            reach: Reach::AllRows,
        })
    }

    pub fn columns(&self) -> Result<Vec<ColumnReport>> {
        let report = |(name, kind): (&str, String)| ColumnReport {
            name: name.into(),
            kind,
            why: "the source's schema says so".into(),
        };
        Ok(self.formatter()?.describe().map(report).collect())
    }

    pub fn schema(&self) -> &[Node] {
        self.source.schema()
    }

    pub(super) fn formatter(&self) -> Result<Formatter> {
        Formatter::new(self.schema(), &self.settings)
    }

    pub fn weight(&self) -> u64 {
        /// What the description of one column chunk takes once it is parsed.
        const CHUNK: usize = 512;
        ((self.groups.len() + 1) * leaves(self.schema()).len() * CHUNK) as u64
    }

    pub(super) fn cursor_at(&self, group: usize, row: u64) -> Result<Cursor> {
        if group >= self.groups.len() {
            return Err(Fault::Changed);
        }
        let mut cursor = match self.decoders.take(self.id, group, row) {
            Some(cursor) => cursor,
            None => Cursor {
                group,
                row: 0,
                decoder: self.source.decoder(group, self.reach)?,
                batch: Batch::new(),
                formatter: self.formatter()?,
            },
        };
        cursor.decoder.skip(row - cursor.row)?;
        cursor.decoder.take_checksum();
        cursor.row = row;
        Ok(cursor)
    }

    /// Keeps a decoder for whichever slice of its group is asked for next.
    pub(super) fn put_back(&self, cursor: Cursor) {
        if cursor.row < self.groups[cursor.group].rows {
            self.decoders.put(self.id, cursor);
        }
    }

    /// Reads the rows before `end` into `sink`, or as many as bring it to `enough` bytes.
    pub(super) fn read_slice(
        &self,
        cursor: &mut Cursor,
        end: u64,
        enough: u64,
        sink: &mut Sink,
    ) -> Result<Slice> {
        let start = cursor.row;
        // A batch's cells should stay in the processor's cache until they are laid out.
        let batch_rows = (16_384 / self.schema().len().max(1)).clamp(128, 1024) as u64;
        while cursor.row < end && sink.size() < enough {
            let most = batch_rows.min(end - cursor.row) as usize;
            let count = cursor.decoder.read(most, &mut cursor.batch)?;
            match sink {
                Sink::Length(len) => *len += cursor.formatter.length(&cursor.batch, count)?,
                Sink::Text(text) => cursor.formatter.write(&cursor.batch, count, text)?,
                Sink::Columns(columns) => {
                    columns.resize_with(cursor.batch.len(), Column::default);
                    columns
                        .iter_mut()
                        .zip(&cursor.batch)
                        .for_each(|(column, leaf)| column.append(&leaf.column));
                }
            }
            cursor.row += count as u64;
        }
        Ok(Slice { group: cursor.group, rows: start..cursor.row, checksum: cursor.decoder.take_checksum() })
    }

    pub(super) fn encode(&self, slice: &Slice, columns: Vec<Column>) -> Result<(Vec<u8>, RowGroup)> {
        let table = self.target.as_ref().ok_or(Fault::Changed)?;
        table.encode(
            slice.rows.end - slice.rows.start,
            columns.iter().map(Column::weight).sum::<usize>() / 2,
            columns.into_iter(),
        )
    }

    pub(in crate::format) fn render(&self, slice: &Slice, len: u64) -> Result<Bytes> {
        let (mut sink, enough) = match self.target {
            Some(_) => (Sink::Columns(Vec::new()), u64::MAX),
            None => (Sink::text(len as usize), len + 1),
        };
        let mut cursor = self.cursor_at(slice.group, slice.rows.start)?;
        if self.read_slice(&mut cursor, slice.rows.end, enough, &mut sink)? != *slice {
            return Err(Fault::Changed);
        }
        self.put_back(cursor);
        match sink {
            Sink::Text(text) => Ok(text.into()),
            Sink::Columns(columns) => Ok(Bytes::copy_from_slice(&self.encode(slice, columns)?.0)),
            Sink::Length(_) => unreachable!("no render asks for lengths"),
        }
    }
}

pub(in crate::format) fn preview(conversion: &Conversion, len: usize) -> Result<(Bytes, bool)> {
    let with = |reach| {
        let mut renderer = Renderer::open(conversion, None)?;
        renderer.reach = reach;
        first_bytes(&renderer, len)
    };
    with(Reach::FirstRows).or_else(|_| with(Reach::AllRows))
}

fn first_bytes(renderer: &Renderer, len: usize) -> Result<(Bytes, bool)> {
    let mut sink = Sink::Text(renderer.formatter()?.header());
    let mut is_whole = true;
    for (at, group) in renderer.groups.iter().enumerate().filter(|(_, group)| group.rows > 0) {
        is_whole = sink.size() < len as u64
            && renderer
                .read_slice(&mut renderer.cursor_at(at, 0)?, group.rows, len as u64, &mut sink)?
                .rows
                .end
                == group.rows;
        if !is_whole {
            break;
        }
    }
    let Sink::Text(text) = sink else { unreachable!("a sink keeps its kind") };
    Ok((text.into(), is_whole))
}
