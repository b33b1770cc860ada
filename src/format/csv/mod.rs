//! CSV, in both directions.

pub(crate) mod read;
pub(super) mod write;
