//! Parquet, in both directions.
//!
//! The `parquet` crate parses footers and frames and decompresses pages. What happens to each value
//! is done here, in loops made for text on the other side.

mod hybrid;
pub(crate) mod read;
mod thrift;
pub(crate) mod write;

pub(crate) const MAGIC: &[u8] = b"PAR1";

fn damaged(detail: impl std::fmt::Display) -> crate::error::Fault {
    crate::error::Fault::damaged("Parquet", detail)
}
