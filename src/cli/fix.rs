//! `twinfs explain --fix`: gathers the remedies and guesses for a source, until it has no more.

use std::sync::Arc;

use crate::error::{Fault, Remedy, Result, printable};
use crate::locate::Located;
use crate::settings::{Overrides, Settings};
use crate::twin::{Purpose, Spec};

/// An encoding, a shape and the types each take a round, and so may a fault.
const MOST_ROUNDS: usize = 8;

/// The lines of a rule under which the source converts, with a comment above each guess.
pub(super) fn rule_lines(located: &Located, spec: &Spec) -> Result<String> {
    if spec.table.is_some() {
        return Err(Fault::Usage("--fix takes one file; run it on a part of the folder".into()));
    }
    let (engine, mut taken) = (located.engine()?, Vec::<Remedy>::new());
    let lines = |taken: &[Remedy]| {
        let commented = taken.iter().map(|it| format!("# to {}\n{}", printable(&it.effect), it.setting));
        Overrides::merged_lines(&commented.collect::<Vec<_>>().join("\n"))
    };
    for round in 0.. {
        let mut spec = Spec { siblings: None, ..spec.clone() };
        spec.source.settings =
            Arc::new(Settings { wants_guesses: true, ..spec.source.settings.amended(&lines(&taken)?)? });
        let more = match engine.open_and_wait(spec, Purpose::Size) {
            Ok(twin) if round < MOST_ROUNDS => twin.layout.report.guesses.clone(),
            Ok(_) => break,
            // What becomes of a bad row is for a person to decide.
            Err(fault) => {
                match fault.remedy().filter(|it| round < MOST_ROUNDS && !it.setting.contains("bad_rows")) {
                    Some(remedy) => vec![remedy.clone()],
                    None => return Err(fault),
                }
            }
        };
        if more.is_empty() {
            break;
        }
        taken.extend(more);
    }
    if taken.is_empty() { Ok("# nothing was found to mend".into()) } else { lines(&taken) }
}
