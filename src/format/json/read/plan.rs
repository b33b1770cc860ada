//! The plan: how the values of each key are read, and which columns the twin has.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::evidence::{Evidence, Facts, Kind, marks};
use crate::model::{Field, FieldKind, GroupKind, LeafType, Logical, Physical, Repetition, names};
use crate::settings::ColumnType;

const DECIMAL_DIGITS: u8 = 38;

/// How values become those of a leaf.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Reading {
    /// There are none to read.
    Nothing,
    Typed(ColumnType),
    Unsigned,
    /// Numbers that no type holds, as they are spelled.
    Digits,
    /// Any value, as compact JSON text.
    Json,
    /// Any value that can be taken for the type that the settings ask for.
    Pinned(ColumnType),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Plan {
    Leaf(Reading),
    /// With no members it is a leaf of JSON text, since no twin can hold an empty struct.
    Struct(Vec<(String, Arc<Plan>)>),
    List(Arc<Plan>),
}

impl Plan {
    pub fn of_rows(evidence: &Evidence) -> Self {
        let members = evidence.members.iter().map(|(key, member)| (key.clone(), Arc::new(Self::of(member))));
        Self::Struct(members.collect())
    }

    fn of(evidence: &Evidence) -> Self {
        let facts = &evidence.facts;
        if let Some(pin) = facts.pin {
            return Self::Leaf(Reading::Pinned(pin));
        }
        match facts.kinds().next() {
            _ if facts.needs_json() => Self::Leaf(Reading::Json),
            None => Self::Leaf(Reading::Nothing),
            Some((Kind::Bool, _)) => Self::Leaf(Reading::Typed(ColumnType::Bool)),
            Some((Kind::Number, _)) => Self::Leaf(number_reading(facts)),
            Some((Kind::String, _)) => Self::Leaf(Reading::Typed(string_type(facts.marks))),
            Some((Kind::Object, _)) => Self::of_rows(evidence),
            Some((Kind::List, _)) => {
                Self::List(Arc::new(evidence.item.as_deref().map_or(Self::Leaf(Reading::Nothing), Self::of)))
            }
        }
    }

    /// Whether it has a place for values of `kind`.
    pub fn admits(&self, kind: Kind) -> bool {
        match self {
            Self::Struct(_) => kind == Kind::Object,
            Self::List(_) => kind == Kind::List,
            Self::Leaf(Reading::Nothing) => false,
            Self::Leaf(Reading::Json | Reading::Pinned(_)) => true,
            Self::Leaf(Reading::Unsigned | Reading::Digits) => kind == Kind::Number,
            Self::Leaf(Reading::Typed(ColumnType::Bool)) => kind == Kind::Bool,
            Self::Leaf(Reading::Typed(typed)) if typed.is_number() => kind == Kind::Number,
            Self::Leaf(Reading::Typed(_)) => kind == Kind::String,
        }
    }

    pub fn members(&self) -> &[(String, Arc<Self>)] {
        match self {
            Self::Struct(members) => members,
            Self::Leaf(_) | Self::List(_) => &[],
        }
    }

    /// The names of the members in a twin.
    pub fn names(&self) -> Vec<String> {
        names::unique(self.members().iter().map(|(key, _)| key.clone()))
    }

    /// One for each member.
    pub fn fields(&self) -> Vec<Field> {
        self.names().into_iter().zip(self.members()).map(|(name, (_, plan))| plan.field(name)).collect()
    }

    fn field(&self, name: String) -> Field {
        let kind = match self {
            Self::Leaf(reading) => FieldKind::Leaf(reading.leaf_type()),
            Self::Struct(members) if members.is_empty() => FieldKind::Leaf(Reading::Json.leaf_type()),
            Self::Struct(_) => FieldKind::Group(GroupKind::Struct, self.fields()),
            Self::List(item) => {
                let items = FieldKind::Group(GroupKind::Struct, vec![item.field("element".into())]);
                FieldKind::Group(GroupKind::List, vec![Field::new("list", Repetition::Repeated, items)])
            }
        };
        Field::new(name, Repetition::Optional, kind)
    }
}

/// The first type that holds every number exactly.
fn number_reading(facts: &Facts) -> Reading {
    let is_real = facts.has(marks::REAL);
    if !is_real && !facts.has(marks::NOT_INT64) {
        Reading::Typed(ColumnType::Int)
    } else if !is_real && !facts.has(marks::NOT_UINT64) {
        Reading::Unsigned
    } else if is_real && !facts.has(marks::INEXACT) {
        Reading::Typed(ColumnType::Double)
    } else if !facts.has(marks::NOT_FINITE) && facts.whole.saturating_add(facts.scale) <= DECIMAL_DIGITS {
        Reading::Typed(ColumnType::Decimal { precision: DECIMAL_DIGITS, scale: facts.scale })
    } else {
        Reading::Digits
    }
}

/// The type of strings that have left these marks.
pub(super) fn string_type(marks: marks::Marks) -> ColumnType {
    match marks {
        marks::DATE => ColumnType::Date,
        marks::TIMESTAMP => ColumnType::Timestamp,
        marks::INSTANT => ColumnType::Instant,
        _ => ColumnType::Text,
    }
}

impl Reading {
    pub fn leaf_type(self) -> LeafType {
        match self {
            Self::Nothing | Self::Digits => LeafType::TEXT,
            Self::Unsigned => LeafType::new(Physical::Int64, Logical::Unsigned),
            Self::Json => LeafType::new(Physical::Bytes, Logical::Json),
            Self::Typed(kind) | Self::Pinned(kind) => LeafType::of(kind),
        }
    }
}
