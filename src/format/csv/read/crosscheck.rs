//! Holds the fast splitter and the quick readers against their plain counterparts.

use std::sync::Arc;

use super::chunk::{ReadMode, Reader};
use super::decision::{Decision, Findings};
use super::shape::Shape;
use crate::model::Input;
use crate::settings::Settings;

/// Panics unless both ways find the same in the source, first as text and then as typed.
pub(crate) fn check_fast_against_plain(input: &Input, settings: &Arc<Settings>) {
    let Ok(shape) = Shape::of(input, settings, false) else { return };
    let grammar = shape.grammar(settings, false);
    let (fast, mut plain) = (
        Reader::new(input.clone(), settings.clone(), grammar.clone()),
        Reader::new(input.clone(), settings.clone(), grammar),
    );
    plain.may_hurry = false;
    let mut findings = Findings::new(&shape);
    for _ in 0..2 {
        let plan = Decision::new(&fast, &shape, &findings, None).plan;
        let [a, b] = [&fast, &plain]
            .map(|reader| reader.read(shape.data.clone(), &plan, ReadMode::Both).expect("memory reads"));
        assert_eq!(a.fatal, b.fatal);
        if a.fatal.is_some() {
            return;
        }
        assert_eq!(
            (&a.extent, a.lines, a.rows, &a.tally, &a.is_used),
            (&b.extent, b.lines, b.rows, &b.tally, &b.is_used)
        );
        assert_eq!(a.evidence, b.evidence);
        findings.add(&a);
        assert!(a.columns == b.columns, "the values differ");
    }
}
