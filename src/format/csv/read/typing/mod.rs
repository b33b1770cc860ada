//! From cells to types.
//!
//! Each cell leaves [`Marks`](marks::Marks) on its column's [`Evidence`]. Evidence depends on the
//! cells alone and merges in any grouping, so chunks, and sibling files, can gather it apart. A
//! [`Verdict`] is then a function of the evidence.

pub(super) mod cell;
mod decide;
mod evidence;
pub(super) mod marks;
pub(super) mod number;
pub(super) mod quick;
mod temporal;

pub(super) use decide::{Doubt, Proofs, Reading, Verdict, decide};
pub(super) use evidence::{Evidence, Place, Witness};

#[cfg(test)]
mod tests;
