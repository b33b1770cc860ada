//! Asks the members of a group for their facts, and keeps track of those that have yet to be read.
//!
//! Working out a typing never reads a source. It goes as far as the facts at hand allow and says what it
//! lacks, so the same code serves a lookup, which must not wait, and a measure, which then reads and asks
//! again.

use std::collections::HashMap;
use std::sync::Arc;

use super::facts;
use crate::error::{Fault, Result};
use crate::pool::{JobQueue, LIGHT};
use crate::twin::counters::Fraction;
use crate::twin::resources::Resources;
use crate::twin::sibling_facts::{Answer, Fact, Question};
use crate::twin::source_file::SourceFile;

/// The answers that have been read, by the member and the topic.
pub(super) type Answers = HashMap<(usize, Question), Answer>;

/// Questions for some members. Those for unpacked sizes share one limit, which each uses up in turn.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Need {
    pub question: Question,
    pub members: Arc<[usize]>,
}

/// How far a conclusion can be trusted.
#[derive(Clone, Default)]
pub(super) struct Standing {
    /// What has to be read first.
    pub need: Option<Need>,
    /// It rests on an answer that may not last.
    pub is_provisional: bool,
    /// It does without a member that is taking too long to read.
    pub lacks_overdue: bool,
    pub fault: Option<Fault>,
}

impl Standing {
    pub fn include(&mut self, other: &Self) {
        self.need = self.need.take().or_else(|| other.need.clone());
        self.is_provisional |= other.is_provisional;
        self.lacks_overdue |= other.lacks_overdue;
        self.fault = self.fault.take().or_else(|| other.fault.clone());
    }

    pub fn is_final(&self) -> bool {
        self.need.is_none() && !self.is_provisional
    }
}

#[derive(Clone, Copy)]
pub(super) struct Inquiry<'a> {
    pub members: &'a [SourceFile],
    pub resources: &'a Arc<Resources>,
    pub answers: &'a Answers,
    /// Some of them are newer than any conclusion so far.
    pub has_news: bool,
}

impl Inquiry<'_> {
    /// `None` if it has yet to be read. The caller says so in [`Standing::need`].
    pub fn ask(&self, member: usize, question: Question, standing: &mut Standing) -> Option<Fact> {
        let read = self.answers.get(&(member, question.topic()));
        let read = read.filter(|answer| question.is_answered_by(&answer.fact)).cloned();
        let answer = read.or_else(|| facts::at_hand(&self.members[member], question, self.resources))?;
        standing.is_provisional |= !answer.is_final;
        standing.lacks_overdue |= matches!(answer.fact, Fact::Overdue);
        if let Fact::Failed(fault) = &answer.fact {
            standing.fault.get_or_insert_with(|| fault.clone());
        }
        Some(answer.fact)
    }

    /// The facts that are at hand, in the order of `members`.
    pub fn ask_each(
        &self,
        members: impl IntoIterator<Item = usize>,
        question: Question,
        standing: &mut Standing,
    ) -> Vec<(usize, Fact)> {
        let (mut facts, mut unread) = (Vec::new(), Vec::new());
        for member in members {
            match self.ask(member, question, standing) {
                Some(fact) => facts.push((member, fact)),
                None => unread.push(member),
            }
        }
        if !unread.is_empty() {
            standing.need.get_or_insert(Need { question, members: unread.into() });
        }
        facts
    }
}

impl Need {
    pub async fn read(
        self,
        members: Arc<[SourceFile]>,
        resources: Arc<Resources>,
        queue: JobQueue,
        progress: Fraction,
    ) -> Result<Arc<Answers>> {
        let read = |at: usize, question| {
            facts::read(members[at].clone(), question, resources.clone(), queue.clone())
        };
        let mut answers = Answers::new();
        if let Question::UnpackedSize(mut room) = self.question {
            for &at in self.members.iter() {
                let question = Question::UnpackedSize(room);
                let answer = match facts::at_hand(&members[at], question, &resources) {
                    Some(answer) => answer,
                    None => read(at, question).await?,
                };
                let fact = answer.fact.clone();
                answers.insert((at, question.topic()), answer);
                match fact {
                    Fact::Size(bytes) if bytes <= room => room -= bytes,
                    Fact::Size(_) | Fact::SizeAbove(_) => break,
                    _ => {}
                }
            }
            return Ok(Arc::new(answers));
        }
        // Several at once, since each may be too small to keep the pool busy.
        let tasks = self.members.iter().map(|&at| {
            let answer = read(at, self.question);
            queue.spawn(LIGHT, async move { Ok((at, answer.await?)) })
        });
        let take = |(at, answer)| {
            answers.insert((at, self.question), answer);
            progress.set(answers.len() as u64, self.members.len() as u64);
            Ok(())
        };
        queue.in_order(tasks, take).await?;
        Ok(Arc::new(answers))
    }
}
