//! Calendars and time zones.

pub(crate) mod calendar;
pub(crate) mod zone;
