//! Hadoop's ways of writing numbers and strings. Each function takes from the front of a slice.

pub(super) fn array<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

pub(super) fn flag(bytes: &mut &[u8]) -> Option<bool> {
    array(bytes).filter(|[byte]| *byte <= 1).map(|[byte]| byte == 1)
}

/// Four bytes, most significant first, that are not negative.
pub(super) fn length(bytes: &mut &[u8]) -> Option<usize> {
    i32::from_be_bytes(array(bytes)?).try_into().ok()
}

/// A variable-length integer. One byte holds -112 to 127, and any other first byte gives a sign and the number
/// of bytes that follow. Only the shortest form is taken, since no writer makes another.
#[inline]
pub(super) fn vint(bytes: &mut &[u8]) -> Option<i64> {
    let first = *bytes.split_off_first()? as i8;
    if first >= -112 {
        return Some(first.into());
    }
    let is_negative = first < -120;
    let digits = bytes.split_off(..(if is_negative { -120 - first } else { -112 - first }) as usize)?;
    let size = i64::try_from(digits.iter().fold(0, |size, &byte| size << 8 | u64::from(byte))).ok()?;
    let value = if is_negative { !size } else { size };
    (digits[0] != 0 && !(-112..=127).contains(&value)).then_some(value)
}

/// A variable-length integer that is not negative, and fits Java's `int`.
pub(super) fn count(bytes: &mut &[u8]) -> Option<usize> {
    i32::try_from(vint(bytes)?).ok()?.try_into().ok()
}

/// Bytes with their [`count`] before them.
pub(super) fn string<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = count(bytes)?;
    bytes.split_off(..len)
}

/// Bytes with their [`length`] before them.
pub(super) fn block<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = length(bytes)?;
    bytes.split_off(..len)
}
