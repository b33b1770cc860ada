//! Doubles as their shortest text, a batch at a time.
//!
//! Those from 0.00001 to 2^52 are written without an exponent, and for them one exact multiplication
//! finds the digits. Any other goes to `zmij`, which this must agree with.

use super::cells::{Cells, Span};
use super::digits::{HUNDRED_MILLION, ZEROS, spread};
use crate::simd::{Compare, Kernel, dispatch};

const FRACTION_BITS: u32 = 52;
const SMALLEST: u64 = 1e-5_f64.to_bits();
const PAST_LARGEST: u64 = ((1_u64 << FRACTION_BITS) as f64).to_bits();
const BATCH: usize = 64;

/// For a double whose last bit is worth 2^-(index + 1): the decimal places that leave that bit worth
/// less than 1 but at least 0.1, and that worth times 2^64, which is a whole even number.
const SCALES: [(u64, u8); 128] = {
    let (mut scales, mut at) = ([(0, 0); 128], 0);
    while at < 69 {
        let places = (1_u128 << (at + 1)).ilog10();
        scales[at] = (5_u64.pow(places) << (63 + places - at as u32), places as u8);
        at += 1;
    }
    scales
};

/// A size as `head` * 10 + `last`, over 10^(`places` + 1). `head` has 15 or 16 digits.
#[derive(Clone, Copy)]
struct Decimal {
    head: u64,
    last: u8,
    places: u8,
}

#[inline(always)]
fn shortest(bits: u64) -> Option<Decimal> {
    let size = bits & (u64::MAX >> 1);
    let fraction = size & ((1 << FRACTION_BITS) - 1);
    let (step, places) = SCALES[(1074_u64.wrapping_sub(size >> FRACTION_BITS) & 127) as usize];
    let scaled = u128::from(fraction | 1 << FRACTION_BITS) * u128::from(step);
    let (whole, rest) = ((scaled >> 64) as u64, scaled as u64);
    // A whole number within half a step reads back the same. None is exactly that far in this range.
    let (nudged, rounds_up) = rest.overflowing_add(step / 2);
    let tenths = u128::from(rest) * 10 + (1 << 63);
    // Below a power of two the step is smaller, and a tie has a rule of its own.
    let is_special = (fraction == 0) & (rest != 0) | (tenths as u64 == 0);
    let last = (tenths >> 64) as u8 * u8::from(nudged >= step);
    let decimal = Decimal { head: whole + u64::from(rounds_up), last, places };
    ((SMALLEST..PAST_LARGEST).contains(&size) & !is_special).then_some(decimal)
}

/// Eight zeros, then the 17 digits of a [`Decimal`], then room to copy from.
type Digits = [u8; 64];

/// The part of its [`Digits`] that a number shows, and where the point goes.
#[derive(Clone, Copy, Default)]
struct Cut {
    start: u8,
    point: u8,
    end: u8,
}

impl Decimal {
    #[inline(always)]
    fn spell(self, digits: &mut Digits) -> Cut {
        let (high, low) = (spread(self.head / HUNDRED_MILLION), spread(self.head % HUNDRED_MILLION));
        digits[8..16].copy_from_slice(&(high | ZEROS).to_le_bytes());
        digits[16..24].copy_from_slice(&(low | ZEROS).to_le_bytes());
        digits[24] = b'0' + self.last;
        let spare = ((u128::from(low) << 64 | u128::from(high)).leading_zeros() / 8) as u8;
        let end = std::hint::select_unpredictable(self.last == 0, 24 - spare, 25);
        let point = 24 - self.places;
        Cut { start: (8 + u8::from(high as u8 == 0)).min(point - 1), point, end: end.max(point + 1) }
    }
}

/// Adds a cell for each of the doubles with these bits.
pub(super) fn put_all(doubles: &[u64], cells: &mut Cells) {
    struct Write<'a>(&'a [u64], &'a mut Cells);
    impl Kernel for Write<'_> {
        type Output = ();

        #[inline(always)]
        fn run(self, _: impl Compare) {
            let mut digits = [[b'0'; _]; BATCH];
            for batch in self.0.chunks(BATCH) {
                put_batch(batch, &mut digits, self.1);
            }
        }
    }
    dispatch(Write(doubles, cells));
}

/// All digits are made before any is copied, since a wide load stalls on fresh narrow stores.
#[inline(always)]
fn put_batch(doubles: &[u64], digits: &mut [Digits; BATCH], cells: &mut Cells) {
    const LONGEST: usize = 24;
    let mut cuts = [Cut::default(); BATCH];
    for ((&bits, digits), cut) in doubles.iter().zip(&mut *digits).zip(&mut cuts) {
        if let Some(decimal) = shortest(bits) {
            *cut = decimal.spell(digits);
        }
    }
    let (mut text, mut at) = ([0; BATCH * LONGEST + 72], 0);
    let before = cells.text.len();
    let mut spans = [Span::default(); BATCH];
    for (((&bits, digits), cut), span) in doubles.iter().zip(&*digits).zip(&cuts).zip(&mut spans) {
        let out = &mut text[at..at + 72];
        let len = if cut.end == 0 {
            let mut buffer = zmij::Buffer::new();
            let plain = plain(bits, &mut buffer);
            out[..plain.len()].copy_from_slice(plain);
            plain.len()
        } else {
            // The masks change nothing, and spare the checks of bounds.
            let (sign, start, point) =
                ((bits >> 63) as usize, cut.start as usize & 31, cut.point as usize & 31);
            let dot = (sign + point - start) & 31;
            out[0] = b'-';
            out[sign..sign + 16].copy_from_slice(&digits[start..start + 16]);
            out[dot] = b'.';
            out[dot + 1..dot + 33].copy_from_slice(&digits[point..point + 32]);
            sign + 1 + usize::from(cut.end - cut.start)
        };
        *span = Span { start: (before + at) as u32, len: len as u32 };
        at += len;
    }
    cells.spans.extend_from_slice(&spans[..doubles.len()]);
    cells.text.extend_from_slice(&text[..at]);
}

#[inline]
fn plain(bits: u64, buffer: &mut zmij::Buffer) -> &[u8] {
    if bits == 0 { b"0.0" } else { buffer.format(f64::from_bits(bits)).as_bytes() }
}

/// What [`put_all`] would add up to.
pub(super) fn total_length(doubles: &[u64]) -> u64 {
    struct Count<'a>(&'a [u64]);
    impl Kernel for Count<'_> {
        type Output = u64;

        #[inline(always)]
        fn run(self, _: impl Compare) -> u64 {
            let mut total = 0;
            for &bits in self.0 {
                total += match shortest(bits).map(|decimal| decimal.spell(&mut [0; _])) {
                    Some(cut) => (bits >> 63) + 1 + u64::from(cut.end - cut.start),
                    None => plain(bits, &mut zmij::Buffer::new()).len() as u64,
                };
            }
            total
        }
    }
    dispatch(Count(doubles))
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::super::digits::put_float;
    use super::*;

    #[test]
    fn a_batch_of_doubles_agrees_with_writing_each() {
        let mut rng = StdRng::seed_from_u64(6);
        let mut doubles = vec![0.0, f64::NAN, f64::INFINITY, f64::MIN_POSITIVE];
        doubles.extend((-80..80).map(|power| 2_f64.powi(power)));
        doubles.extend((-8..20).map(|power| format!("1e{power}").parse::<f64>().unwrap()));
        for _ in 0..30_000 {
            let (digits, kept) = (rng.random::<u64>() >> rng.random_range(0..64), rng.random_range(0..53));
            doubles.push(format!("{digits}e-{}", rng.random_range(0..24)).parse().unwrap());
            // Few bits make ties.
            doubles.push(f64::from_bits(rng.random_range(SMALLEST..PAST_LARGEST) >> kept << kept));
            doubles.push(f64::from_bits(rng.random()));
        }
        let around = |bits: u64| [bits.wrapping_sub(1), bits, bits.wrapping_add(1), bits ^ 1 << 63];
        let doubles: Vec<u64> = doubles.into_iter().map(f64::to_bits).flat_map(around).collect();
        let (mut cells, mut total) = (Cells::default(), 0);
        put_all(&doubles, &mut cells);
        assert_eq!(cells.spans.len(), doubles.len());
        for (&bits, span) in doubles.iter().zip(&cells.spans) {
            let mut plain = Vec::new();
            put_float(&mut plain, f64::from_bits(bits));
            assert_eq!(cells.text[span.start as usize..][..span.len as usize], plain, "{bits:x}");
            total += plain.len() as u64;
        }
        assert_eq!(total_length(&doubles), total);
    }
}
