//! The words that people and programs write where a value is missing, beside the usual null words.

/// In lower case.
const KNOWN: &str = ". .. - -- * ** ? n.a. n.d. nd nil none (none) (null) missing unknown pending absent tbd error #n/a #null!";

/// MySQL's `0000-00-00`, with or without a time.
fn is_zero_date(word: &[u8]) -> bool {
    word.starts_with(b"0000-00-00") && word.iter().all(|byte| b"0-:. ".contains(byte))
}

pub(crate) fn is_known_missing(word: &[u8]) -> bool {
    let word = word.trim_ascii();
    is_zero_date(word) || KNOWN.split(' ').any(|known| known.as_bytes().eq_ignore_ascii_case(word))
}

/// Whether a word among numbers or dates could stand for no value. One with a digit, such as `12kg` or `<5`, says
/// something, and one letter is more likely a grade or a code.
pub(crate) fn may_be_missing(word: &[u8]) -> bool {
    is_known_missing(word)
        || (2..=24).contains(&word.trim_ascii().len()) && !word.iter().any(u8::is_ascii_digit)
}
