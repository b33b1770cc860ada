//! Parquet, in both directions.
//!
//! Footers and pages are parsed here, and not by the `parquet` crate, which allocates for lengths that
//! it has not checked, panics on some damage, and stops at 32,768 row groups. Values are handled in
//! loops made for text on the other side.

mod hybrid;
pub(crate) mod read;
mod thrift;
pub(crate) mod write;

pub(crate) const MAGIC: &[u8] = b"PAR1";

fn damaged(detail: impl std::fmt::Display) -> crate::error::Fault {
    crate::error::Fault::damaged("Parquet", detail)
}
