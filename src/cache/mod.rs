//! The two caches. Neither knows what it holds, and losing any entry costs only time.

mod disk;
mod memory;
mod shelves;

pub(crate) use disk::Disk;
pub(crate) use memory::Memory;
pub(crate) use shelves::Shelf;
