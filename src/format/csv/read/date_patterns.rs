//! The patterns of dates with two-digit years.

use crate::infer::cell::{Class, Classifier};
use crate::infer::marks;
use crate::settings::{DateOrder, Settings};

/// Each with the order of its day and month, if it has a rival with the other.
pub(super) const DATES: [(&str, Option<DateOrder>); 10] = [
    ("%d/%m/%y", Some(DateOrder::DayFirst)),
    ("%m/%d/%y", Some(DateOrder::MonthFirst)),
    ("%d-%m-%y", Some(DateOrder::DayFirst)),
    ("%m-%d-%y", Some(DateOrder::MonthFirst)),
    ("%d.%m.%y", None),
    ("%d-%b-%y", None),
    ("%d %b %y", None),
    ("%d/%b/%y", None),
    ("%d%b%y", None),
    ("%b %d, %y", None),
];

/// The last is Oracle's.
const TIMES: [&str; 6] = ["", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S%.f %p", " %I.%M.%S%.f %p"];

/// The patterns of `date` with each time of day, and what reads them.
pub(super) fn with_times(date: &str) -> Vec<(String, Classifier)> {
    let reading = |time| {
        let pattern = format!("{date}{time}");
        let classifier =
            Classifier::new(&Settings { date_format: vec![pattern.clone()], ..Settings::default() });
        (pattern, classifier)
    };
    TIMES.map(reading).into()
}

pub(super) fn reads(classifier: &Classifier, text: &[u8]) -> bool {
    let cell = classifier.classify(text, None);
    // `1.2.10` is a version.
    let is_version = text.trim_ascii().len() < "01.02.10".len() && text.contains(&b'.');
    cell.class() == Some(Class::Temporal) && cell.marks & marks::SHORT_YEAR == 0 && !is_version
}

pub(super) fn pattern_for(text: &[u8]) -> Option<String> {
    let mut patterns = DATES.iter().flat_map(|(date, _)| with_times(date));
    patterns.find(|(_, classifier)| reads(classifier, text)).map(|(pattern, _)| pattern)
}
