//! Bounds the memory of a batch. Views, runs and dictionaries let a few stored bytes stand for any number.

use crate::error::{Fault, Result};

pub(super) struct Budget {
    pub left: u64,
    pub is_exceeded: bool,
}

impl Budget {
    /// What one row may take.
    pub const ROW: u64 = 1 << 30;

    pub fn new(left: u64) -> Self {
        Self { left, is_exceeded: false }
    }

    /// To be called before the memory is allocated.
    pub fn charge(&mut self, bytes: u64) -> Result<()> {
        if bytes > self.left {
            self.is_exceeded = true;
            return Err(Fault::Limit { what: "the size of one row".into(), limit: "1 GiB".into() });
        }
        self.left -= bytes;
        Ok(())
    }
}
