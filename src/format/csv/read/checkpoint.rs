//! The state of a survey before its last chunk, from which a later survey carries on after an append.
//!
//! Cuts are at fixed offsets and a chunk's findings depend on its bytes alone, so a survey that carries on
//! ends in the same state as one that starts afresh.

use serde::{Deserialize, Serialize};

use super::decision::Findings;
use super::grammar::Grammar;
use super::shape::Shape;
use crate::digest::Digest;
use crate::model::Extent;

#[derive(Serialize, Deserialize)]
pub(super) struct Checkpoint {
    /// See [`reading_key`].
    pub reading: Digest,
    pub findings: Findings,
    /// Each with its number of rows.
    pub chunks: Vec<(Extent, u64)>,
}

/// Equal for two surveys only if they cut and split the same text alike. More rows can change the shape that
/// is detected.
pub(super) fn reading_key(grammar: &Grammar, shape: &Shape) -> Digest {
    Digest::of(&(grammar.key(), shape.data.start))
}

impl Checkpoint {
    /// `None` if a survey with this grammar and shape cannot carry on from what was `saved`.
    pub fn resume(saved: &[u8], grammar: &Grammar, shape: &Shape) -> Option<Self> {
        let checkpoint: Self = postcard::from_bytes(saved).ok()?;
        let (last, _) = checkpoint.chunks.last()?;
        (checkpoint.reading == reading_key(grammar, shape) && last.range.end < shape.data.end)
            .then_some(checkpoint)
    }
}
