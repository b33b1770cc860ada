//! What the values of each key have shown so far.
//!
//! Evidence only ever grows, and holds no counts. So it is the same wherever the chunks are cut, and text
//! that is read twice does no harm.

use std::collections::HashMap;

use super::MAX_STRUCT_KEYS;
use crate::settings::ColumnType;

/// The kind of a value that is not null.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Bool,
    Number,
    String,
    List,
    Object,
}

impl Kind {
    const ALL: [Self; 5] = [Self::Bool, Self::Number, Self::String, Self::List, Self::Object];

    pub fn name(self) -> &'static str {
        match self {
            Self::Bool => "a boolean",
            Self::Number => "a number",
            Self::String => "a string",
            Self::List => "a list",
            Self::Object => "an object",
        }
    }
}

/// What a value can establish about its key.
pub(super) mod marks {
    pub type Marks = u16;

    /// A number with a fraction or an exponent, or one that is not finite.
    pub const REAL: Marks = 1 << 0;
    /// A double would not give its digits back.
    pub const INEXACT: Marks = 1 << 1;
    pub const NOT_FINITE: Marks = 1 << 2;
    pub const NOT_INT64: Marks = 1 << 3;
    pub const NOT_UINT64: Marks = 1 << 4;

    /// A string leaves exactly one of these four.
    pub const DATE: Marks = 1 << 5;
    pub const TIMESTAMP: Marks = 1 << 6;
    pub const INSTANT: Marks = 1 << 7;
    pub const PLAIN_STRING: Marks = 1 << 8;

    pub const TOO_MANY_KEYS: Marks = 1 << 9;
    pub const TOO_DEEP: Marks = 1 << 10;
}

/// The evidence of one key, without that of the keys inside it. Offsets are those of the first case.
#[derive(Debug, Clone, Default)]
pub(super) struct Facts {
    /// The type that the settings give it.
    pub pin: Option<ColumnType>,
    /// For each [`Kind`].
    pub first_of_kind: [Option<u64>; 5],
    pub marks: marks::Marks,
    /// The most digits before the decimal point, and after it.
    pub whole: u8,
    pub scale: u8,
    /// One object has the key twice.
    pub repeated_at: Option<u64>,
    pub lone_surrogate_at: Option<u64>,
    pub lone_surrogate_in_key_at: Option<u64>,
}

impl Facts {
    pub fn has(&self, marks: marks::Marks) -> bool {
        self.marks & marks != 0
    }

    /// The kinds of its values, each with the offset of the first.
    pub fn kinds(&self) -> impl Iterator<Item = (Kind, u64)> {
        Kind::ALL.into_iter().zip(self.first_of_kind).filter_map(|(kind, first)| Some((kind, first?)))
    }

    /// Whether only JSON text can hold its values, whatever else they show.
    pub fn needs_json(&self) -> bool {
        self.kinds().count() > 1 || self.has(marks::TOO_MANY_KEYS | marks::TOO_DEEP)
    }

    fn merge(&mut self, later: &Self) {
        let earlier = |one: Option<u64>, other: Option<u64>| one.into_iter().chain(other).min();
        for (first, later) in self.first_of_kind.iter_mut().zip(later.first_of_kind) {
            *first = earlier(*first, later);
        }
        self.pin = later.pin;
        self.marks |= later.marks;
        self.whole = self.whole.max(later.whole);
        self.scale = self.scale.max(later.scale);
        self.repeated_at = earlier(self.repeated_at, later.repeated_at);
        self.lone_surrogate_at = earlier(self.lone_surrogate_at, later.lone_surrogate_at);
        self.lone_surrogate_in_key_at =
            earlier(self.lone_surrogate_in_key_at, later.lone_surrogate_in_key_at);
    }
}

#[derive(Debug, Default)]
pub(super) struct Evidence {
    pub facts: Facts,
    /// The keys of its objects, in order of first appearance.
    pub members: Vec<(String, Evidence)>,
    /// The items of its lists.
    pub item: Option<Box<Evidence>>,
}

impl Evidence {
    /// Adds the evidence of later rows.
    pub fn merge_rows(&mut self, later: Self) {
        self.merge_members(later.members);
    }

    fn merge_members(&mut self, later: Vec<(String, Self)>) {
        let index: HashMap<&str, usize> = self.members.iter().map(|(key, _)| key.as_str()).zip(0..).collect();
        let places: Vec<Option<usize>> =
            later.iter().map(|(key, _)| index.get(key.as_str()).copied()).collect();
        for ((key, later), place) in later.into_iter().zip(places) {
            match place {
                Some(at) => self.members[at].1.merge(later),
                None => self.members.push((key, later)),
            }
        }
    }

    fn merge(&mut self, later: Self) {
        self.facts.merge(&later.facts);
        self.merge_members(later.members);
        if let Some(item) = later.item {
            self.item.get_or_insert_default().merge(*item);
        }
        if self.members.len() > MAX_STRUCT_KEYS {
            self.facts.marks |= marks::TOO_MANY_KEYS;
        }
        if self.facts.needs_json() {
            (self.members, self.item) = (Vec::new(), None);
        }
    }

    /// The number of keys inside it, at any depth.
    pub fn key_count(&self) -> usize {
        let in_members: usize = self.members.iter().map(|(_, member)| 1 + member.key_count()).sum();
        in_members + self.item.as_ref().map_or(0, |item| item.key_count())
    }
}
