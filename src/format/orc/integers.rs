//! ORC's two run-length encodings of unsigned integers, which the library keeps to itself.

#[derive(Clone, Copy)]
pub(super) enum Encoding {
    V1,
    V2,
}

/// The bytes of a stream that are still to be decoded. Running out of them gives `None`.
pub(super) struct Runs<'a>(pub &'a [u8]);

/// The bits that a five-bit code stands for.
const WIDTHS: [u32; 32] = [
    1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 26, 28, 30, 32,
    40, 48, 56, 64,
];

impl Runs<'_> {
    /// Appends the values of the next run, of which there are 512 at most.
    pub fn next(&mut self, encoding: Encoding, out: &mut Vec<u64>) -> Option<()> {
        let head = self.byte()?;
        match encoding {
            Encoding::V1 if head >= 128 => {
                (head..=255).try_for_each(|_| self.varint().map(|value| out.push(value)))
            }
            Encoding::V1 => {
                let (step, first) = (self.byte()? as i8 as u64, self.varint()?);
                out.extend((0..u64::from(head) + 3).map(|at| first.wrapping_add(step.wrapping_mul(at))));
                Some(())
            }
            Encoding::V2 if head >> 6 == 0 => {
                let value = self.packed(1, 8 * (u32::from(head >> 3) + 1))?[0];
                out.extend(std::iter::repeat_n(value, usize::from(head & 7) + 3));
                Some(())
            }
            Encoding::V2 => {
                let count = (usize::from(head & 1) << 8 | usize::from(self.byte()?)) + 1;
                let width = WIDTHS[usize::from(head >> 1 & 31)];
                out.extend(match head >> 6 {
                    1 => self.packed(count, width)?,
                    2 => self.patched(count, width)?,
                    _ => self.deltas(count, width)?,
                });
                Some(())
            }
        }
    }

    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn varint(&mut self) -> Option<u64> {
        prost::encoding::decode_varint(&mut self.0).ok()
    }

    fn packed(&mut self, count: usize, width: u32) -> Option<Vec<u64>> {
        let (mut bits, mut held) = (0u128, 0);
        let mut value = || {
            while held < width {
                (bits, held) = (bits << 8 | u128::from(self.byte()?), held + 8);
            }
            held -= width;
            Some((bits >> held) as u64 & u64::MAX >> (64 - width))
        };
        (0..count).map(|_| value()).collect()
    }

    /// Offsets from a base, with the high bits of the few large ones in a list of their own.
    fn patched(&mut self, count: usize, width: u32) -> Option<Vec<u64>> {
        let (third, fourth) = (self.byte()?, self.byte()?);
        let base_width = 8 * (u32::from(third >> 5) + 1);
        let (base, sign) = (self.packed(1, base_width)?[0], 1 << (base_width - 1));
        let base = if base & sign == 0 { base } else { (base ^ sign).wrapping_neg() };
        let mut values = self.packed(count, width)?;
        let (patch_width, gap_width) = (WIDTHS[usize::from(third & 31)], u32::from(fourth >> 5) + 1);
        let entry_width = WIDTHS.into_iter().find(|&width| width >= patch_width + gap_width)?;
        let mut at = 0;
        for entry in self.packed(usize::from(fourth & 31), entry_width)? {
            at += (entry >> patch_width) as usize;
            *values.get_mut(at)? |= (entry & ((1 << patch_width) - 1)).checked_shl(width)?;
        }
        Some(values.into_iter().map(|value| value.wrapping_add(base)).collect())
    }

    /// A first value and a first step, whose sign the later steps share. Width 1 means equal steps.
    fn deltas(&mut self, count: usize, width: u32) -> Option<Vec<u64>> {
        let (mut value, zigzag) = (self.varint()?, self.varint()?);
        let first = (zigzag >> 1) ^ (zigzag & 1).wrapping_neg();
        let mut steps = vec![first; count];
        if width > 1 && count > 2 {
            for (step, size) in steps[2..].iter_mut().zip(self.packed(count - 2, width)?) {
                *step = if zigzag & 1 == 0 { size } else { size.wrapping_neg() };
            }
        }
        steps[0] = 0;
        for step in &mut steps {
            value = value.wrapping_add(*step);
            *step = value;
        }
        Some(steps)
    }
}

/// Appends up to 128 values as one run of literals.
pub(super) fn put_literals(encoding: Encoding, values: &[u64], out: &mut Vec<u8>) {
    match encoding {
        Encoding::V1 => {
            out.push((values.len() as u8).wrapping_neg());
            values.iter().for_each(|&value| prost::encoding::encode_varint(value, out));
        }
        Encoding::V2 => {
            out.extend([0b0111_1110, values.len() as u8 - 1]);
            out.extend(values.iter().flat_map(|value| value.to_be_bytes()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(encoding: Encoding, bytes: &[u8]) -> Option<Vec<u64>> {
        let (mut runs, mut values) = (Runs(bytes), Vec::new());
        while !runs.0.is_empty() {
            runs.next(encoding, &mut values)?;
        }
        Some(values)
    }

    #[test]
    fn each_kind_of_run_decodes_and_fails_when_cut_short() {
        let minus = |value: u64| value.wrapping_neg();
        let cases: [(_, &[u8], &[u64]); 7] = [
            (Encoding::V1, &[1, 0xfe, 9], &[9, 7, 5, 3]),
            (Encoding::V1, &[0xfe, 0x81, 1, 6], &[129, 6]),
            (Encoding::V2, &[0b00_001_001, 1, 2], &[258; 4]),
            (Encoding::V2, &[0b0100_0100, 2, 0b0011_1110, 0b1000_0000], &[1, 7, 5]),
            // Base -2, offsets of two bits, and the high bits 101 for the third.
            (
                Encoding::V2,
                &[0b1000_0010, 3, 2, 0x21, 0x82, 0b0001_1011, 0b1010_1000],
                &[minus(2), minus(1), 20, 1],
            ),
            (Encoding::V2, &[0b1100_0000, 2, 10, 5], &[10, 7, 4]),
            (Encoding::V2, &[0b1100_0110, 3, 30, 1, 0x2a], &[30, 29, 27, 17]),
        ];
        for (encoding, bytes, values) in cases {
            assert_eq!(decoded(encoding, bytes).as_deref(), Some(values));
            assert_eq!(decoded(encoding, &bytes[..bytes.len() - 1]), None);
        }
    }

    #[test]
    fn literals_read_back() {
        let values: Vec<u64> = (0..128).map(|at| u64::MAX >> (at / 2)).collect();
        for encoding in [Encoding::V1, Encoding::V2] {
            let mut bytes = Vec::new();
            put_literals(encoding, &values, &mut bytes);
            put_literals(encoding, &[3], &mut bytes);
            assert_eq!(decoded(encoding, &bytes), Some([&values[..], &[3]].concat()));
        }
    }
}
