//! Sorts the members of a group by their headers, and chooses those that a default mount reads.

use std::collections::HashMap;
use std::sync::Arc;

use super::facts::PACKED_START;
use super::inquiry::{Inquiry, Need, Standing};
use crate::digest::Digest;
use crate::format::Packing;
use crate::infer::Header;
use crate::settings::SchemaScope;
use crate::twin::sibling_facts::{Fact, Question};
use crate::twin::source_file::SourceFile;

/// The most bytes of siblings that a default mount reads for one twin.
pub(super) const BUDGET: u64 = 256 << 20;
/// What is read of a plain source to find its header, unless its lines are very long.
const PLAIN_START: u64 = 64 << 10;

/// Members that have the same header, and whose evidence means the same.
pub(super) struct Family {
    /// `None` under `schema = "union"`, where headers do not count.
    header: Option<Arc<Header>>,
    pub members: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Families {
    pub all: Vec<Family>,
    pub of_member: HashMap<usize, usize>,
    /// What the headers have left of the [`BUDGET`]. `None` if they alone would take more, and were not read.
    pub room: Option<u64>,
}

fn header_cost(member: &SourceFile) -> u64 {
    member.most_bytes().min(if member.kind.packing == Packing::Plain { PLAIN_START } else { PACKED_START })
}

impl Families {
    pub fn find(inquiry: Inquiry, scope: SchemaScope, standing: &mut Standing) -> Self {
        let everyone = 0..inquiry.members.len();
        let room = BUDGET.checked_sub(inquiry.members.iter().map(header_cost).sum());
        let headers: Vec<(usize, Option<Arc<Header>>)> = match scope {
            SchemaScope::Union => everyone.map(|at| (at, None)).collect(),
            SchemaScope::Widen if room.is_none() => Vec::new(),
            _ => {
                let facts = inquiry.ask_each(everyone, Question::Header, standing).into_iter();
                let headers = facts.filter_map(|(at, fact)| match fact {
                    Fact::Header(header) => Some((at, Some(header))),
                    _ => None,
                });
                headers.collect()
            }
        };
        let (mut families, mut by_key) = (Self { room, ..Self::default() }, HashMap::new());
        for (at, header) in headers {
            let settings = &inquiry.members[at].settings;
            let meaning = (&settings.types, settings.all_text, settings.decimal, settings.date_order);
            let key = Digest::of(&(header.as_ref().map(|header| header.key), meaning));
            let family = *by_key.entry(key).or_insert(families.all.len());
            if family == families.all.len() {
                families.all.push(Family { header, members: Vec::new() });
            }
            families.all[family].members.push(at);
            families.of_member.insert(at, family);
        }
        families
    }

    /// The members of `family` and of the families whose names include its own or are included in them.
    pub fn relatives_of(&self, family: usize) -> Vec<usize> {
        let own = &self.all[family];
        let Some(header) = &own.header else {
            return own.members.clone();
        };
        let is_related = |other: &&Family| other.header.as_ref().is_some_and(|it| it.is_related_to(header));
        self.all.iter().filter(is_related).flat_map(|other| other.members.iter().copied()).collect()
    }
}

/// Chooses among `candidates` as many as fit in `room`, and counts the others.
///
/// The choice depends on the files alone and not on what is cached, so every mount and command makes the
/// same. The oldest come first, so that a new file displaces none. Packed ones come last, since it takes
/// unpacking one to learn that it does not fit.
pub(super) fn within_budget(
    inquiry: Inquiry,
    mut candidates: Vec<usize>,
    mut room: u64,
    standing: &mut Standing,
) -> (Vec<usize>, usize) {
    let members = inquiry.members;
    if candidates.iter().map(|&at| members[at].most_bytes()).fold(0, u64::saturating_add) <= room {
        return (candidates, 0);
    }
    candidates.sort_by_key(|&at| (members[at].stamp.mtime, at));
    let (plain, packed): (Vec<usize>, Vec<usize>) =
        candidates.iter().partition(|&&at| members[at].kind.packing == Packing::Plain);
    let (mut chosen, mut left_out) = (Vec::new(), 0);
    for at in plain {
        match room.checked_sub(members[at].stamp.size - header_cost(&members[at])) {
            Some(left) => {
                room = left;
                chosen.push(at);
            }
            None => left_out += 1,
        }
    }
    for (done, &at) in packed.iter().enumerate() {
        let question = Question::UnpackedSize(room);
        match inquiry.ask(at, question, standing) {
            Some(Fact::Size(bytes)) if bytes <= room => {
                room -= bytes;
                chosen.push(at);
            }
            Some(Fact::Size(_) | Fact::SizeAbove(_)) => return (chosen, left_out + packed.len() - done),
            Some(_) => {}
            None => {
                standing.need.get_or_insert(Need { question, members: packed[done..].into() });
                break;
            }
        }
    }
    (chosen, left_out)
}
