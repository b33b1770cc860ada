//! Finds where segments lie in a twin while its pieces are still being measured, side by side.

use std::collections::{BTreeMap, VecDeque};

use super::layout::Segment;

pub(super) struct Offsets {
    /// The first piece that is not finished, and where its next segment starts.
    piece: usize,
    next: u64,
    /// By their number, the pieces that have segments with no offset yet.
    waiting: BTreeMap<usize, Waiting>,
    placed: VecDeque<Segment>,
}

#[derive(Default)]
struct Waiting {
    segments: Vec<Segment>,
    is_finished: bool,
}

impl Offsets {
    pub fn after_head(len: u64) -> Self {
        Self { piece: 0, next: len, waiting: BTreeMap::new(), placed: VecDeque::new() }
    }

    /// Takes the next segment of `piece`.
    pub fn add(&mut self, piece: usize, segment: Segment, is_last: bool) {
        let waiting = self.waiting.entry(piece).or_default();
        waiting.segments.push(segment);
        waiting.is_finished = is_last;
        while let Some(Waiting { segments, is_finished }) = self.waiting.remove(&self.piece) {
            for segment in segments {
                let offset = self.next;
                self.next += segment.len;
                self.placed.push_back(Segment { offset, ..segment });
            }
            self.piece += usize::from(is_finished);
        }
    }

    /// How many there are to take.
    pub fn placed(&self) -> usize {
        self.placed.len()
    }

    /// Gives out each segment once, when its offset is known.
    pub fn take_placed(&mut self) -> Option<Segment> {
        self.placed.pop_front()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_segment_is_placed_once_all_before_it_are() {
        let mut offsets = Offsets::after_head(5);
        let mut add = |piece, len, is_last| {
            offsets.add(piece, Segment::literal(vec![0; len].into()), is_last);
            std::iter::from_fn(|| offsets.take_placed())
                .map(|segment| (segment.offset, segment.end()))
                .collect::<Vec<_>>()
        };
        assert_eq!(add(2, 1000, false), []);
        assert_eq!(add(0, 10, false), [(5, 15)]);
        assert_eq!(add(1, 100, true), []);
        assert_eq!(add(0, 20, true), [(15, 35), (35, 135), (135, 1135)]);
        assert_eq!(add(3, 1, true), []);
        assert_eq!(add(2, 2000, true), [(1135, 3135), (3135, 3136)]);
    }
}
