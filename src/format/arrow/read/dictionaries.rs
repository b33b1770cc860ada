//! The dictionaries that are in force at one record batch. Each part is loaded when an index first points
//! into it.

use std::collections::HashMap;

use super::array::{Access, Array, MAX_HELD, load};
use super::messages::{DictionaryMessage, Message};
use super::schema::Node;
use crate::error::Result;
use crate::format::arrow::damaged;
use crate::model::Input;

pub(super) struct Dictionaries {
    input: Input,
    by_id: HashMap<i64, Dictionary>,
    /// How many of the source's dictionary messages it has taken in.
    applied: usize,
    held: u64,
}

/// A first part, and its deltas.
#[derive(Default)]
pub(super) struct Dictionary(Vec<Part>);

struct Part {
    /// The index of its first value.
    first: u64,
    message: Message,
    array: Option<Array>,
    held: u64,
}

impl Dictionary {
    /// The part that has `index`, and the slot in it.
    pub fn find(&self, index: u64) -> Result<(usize, u64)> {
        let at = self.0.partition_point(|part| part.first + part.message.rows <= index);
        let part = self.0.get(at).ok_or_else(|| damaged("an index lies outside its dictionary"))?;
        Ok((at, index - part.first))
    }
}

impl Dictionaries {
    pub fn new(input: Input) -> Self {
        Self { input, by_id: HashMap::new(), applied: 0, held: 0 }
    }

    /// `messages` are all those before a record batch, which is no earlier than the last one.
    pub fn advance(&mut self, messages: &[DictionaryMessage]) {
        for DictionaryMessage { id, is_delta, message } in &messages[self.applied..] {
            let parts = &mut self.by_id.entry(*id).or_default().0;
            if !is_delta {
                self.held -= parts.drain(..).map(|part| part.held).sum::<u64>();
            }
            let first = parts.last().map_or(0, |last| last.first + last.message.rows);
            parts.push(Part { first, message: message.clone(), array: None, held: 0 });
        }
        self.applied = messages.len();
    }

    /// A dictionary is taken out while it is read, as its values may point into others.
    pub fn take(&mut self, id: i64) -> Dictionary {
        self.by_id.remove(&id).unwrap_or_default()
    }

    pub fn put_back(&mut self, id: i64, dictionary: Dictionary) {
        self.by_id.insert(id, dictionary);
    }

    pub fn values<'a>(
        &mut self,
        dictionary: &'a mut Dictionary,
        part: usize,
        node: &Node,
    ) -> Result<&'a mut Array> {
        let Part { message, array, held, .. } = &mut dictionary.0[part];
        if let Some(array) = array {
            return Ok(array);
        }
        let mut room = MAX_HELD - self.held;
        let mut arrays = load(&self.input, message, std::slice::from_ref(node), Access::Random, &mut room)?;
        *held = MAX_HELD - self.held - room;
        self.held += *held;
        Ok(array.insert(arrays.remove(0)))
    }

    pub fn weight(&self) -> usize {
        self.held as usize
    }
}
