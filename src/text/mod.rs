//! Values as text, for every twin that is text and for every value that is shown as JSON.

mod cells;
mod digits;
mod doubles;
mod integers;
mod json;
mod rows;
mod scalar;

pub(crate) use self::digits::put_months_and_micros;
pub(crate) use self::json::{put_json_scalar, put_json_string};
pub(crate) use self::rows::{Formatter, type_name};
