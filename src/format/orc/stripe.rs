//! The footer of a stripe: where each column's streams are, and how they are encoded.

use std::ops::Range;
use std::sync::Arc;

use super::footer::Stripe;
use super::protobuf::{each_field, integers};
use super::stream::{Runs, Storage, Stream};
use super::{damaged, runs, unfit};
use crate::error::{Result, excerpt};
use crate::time::zone::Zone;

/// The streams that hold values, by their numbers in `orc_proto.proto`.
#[derive(Clone, Copy)]
pub(super) enum StreamKind {
    Present = 0,
    Data = 1,
    Length = 2,
    DictionaryData = 3,
    Secondary = 5,
}

type Places = [Option<Range<u64>>; StreamKind::Secondary as usize + 1];

#[derive(Clone, Copy)]
struct Encoding {
    is_v2: bool,
    dictionary_size: Option<usize>,
}

impl Encoding {
    fn parse(message: &[u8]) -> Result<Self> {
        let [kind @ 0..=3, size] = integers(message)? else {
            return Err(damaged("a column has an unknown encoding"));
        };
        Ok(Self { is_v2: kind >= 2, dictionary_size: (kind % 2 == 1).then_some(size as usize) })
    }
}

pub(super) struct StripeFooter {
    storage: Arc<Storage>,
    /// By column, as are the encodings.
    places: Vec<Places>,
    encodings: Vec<Encoding>,
    /// The writer's zone, or its name if that is unknown.
    zone: Result<Zone, String>,
}

impl StripeFooter {
    pub fn read(storage: &Arc<Storage>, stripe: &Stripe, columns: usize) -> Result<Self> {
        let (mut places, mut encodings, mut zone) =
            (vec![Places::default(); columns], Vec::new(), Ok(Zone::UTC));
        let mut next = stripe.streams.start;
        each_field(Stream::new(storage, stripe.footer.clone()).load_up_to(usize::MAX)?, |number, value| {
            match number {
                1 => {
                    let [kind, column, len] = integers(value.bytes()?)?;
                    if len > stripe.streams.end - next {
                        return Err(damaged("a stream runs past the end of its stripe"));
                    }
                    let of_column = places.get_mut(column as usize);
                    if let Some(place) = of_column.and_then(|places| places.get_mut(kind as usize)) {
                        *place = Some(next..next + len);
                    }
                    next += len;
                }
                2 if encodings.len() < columns => encodings.push(Encoding::parse(value.bytes()?)?),
                3 => {
                    let name = value.text()?;
                    zone = Zone::parse(name).ok_or_else(|| excerpt(name.as_bytes()));
                }
                _ => {}
            }
            Ok(())
        })?;
        Ok(Self { storage: storage.clone(), places, encodings, zone })
    }

    pub fn streams(&self, column: usize) -> Result<Streams<'_>> {
        let encoding = *self.encodings.get(column).ok_or_else(|| damaged("a stripe lacks a column"))?;
        Ok(Streams { storage: &self.storage, places: &self.places[column], encoding, zone: &self.zone })
    }
}

/// The streams of one column in one stripe.
pub(super) struct Streams<'a> {
    pub storage: &'a Arc<Storage>,
    places: &'a Places,
    encoding: Encoding,
    zone: &'a Result<Zone, String>,
}

impl Streams<'_> {
    /// Writers may leave out a stream that would be empty.
    pub fn open(&self, kind: StreamKind) -> Stream {
        Stream::new(self.storage, self.places[kind as usize].clone().unwrap_or_default())
    }

    pub fn present(&self) -> Option<Runs<u8>> {
        let place = self.places[StreamKind::Present as usize].clone()?;
        Some(Runs::new(Stream::new(self.storage, place), runs::booleans))
    }

    pub fn signed(&self, kind: StreamKind) -> Runs<u64> {
        self.integers::<true>(kind)
    }

    pub fn unsigned(&self, kind: StreamKind) -> Runs<u64> {
        self.integers::<false>(kind)
    }

    fn integers<const SIGNED: bool>(&self, kind: StreamKind) -> Runs<u64> {
        let decode =
            if self.encoding.is_v2 { runs::integers_v2::<SIGNED> } else { runs::integers_v1::<SIGNED> };
        Runs::new(self.open(kind), decode)
    }

    pub fn dictionary_size(&self) -> Option<usize> {
        self.encoding.dictionary_size
    }

    pub fn writer_zone(&self) -> Result<Zone> {
        let unknown =
            |name| unfit(format!("was written in the time zone \"{name}\", which twinfs does not know"));
        self.zone.clone().map_err(unknown)
    }
}
