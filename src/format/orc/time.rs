//! Dates and timestamps as their writer meant them.

use super::damaged;
use crate::error::Result;
use crate::time::calendar::{DAY_SECONDS, rebase_days, rebase_seconds};
use crate::time::zone::Zone;

/// Timestamps count from this wall-clock time, 2015-01-01, in their writer's zone.
const ORC_EPOCH: i64 = 1_420_070_400;
/// Over five million years either way. The day of an INT96 timestamp holds little more.
const MAX_SECONDS: u64 = 2_000_000_000 * DAY_SECONDS as u64;
const SECOND_NANOS: i64 = 1_000_000_000;

/// How a writer tells the time.
#[derive(Clone, Copy)]
pub(super) struct Clock {
    /// It takes offsets from `java.util.TimeZone`.
    pub is_java: bool,
    /// Its calendar is Julian until 1582.
    pub is_hybrid: bool,
}

impl Clock {
    pub fn proleptic(self) -> Self {
        Self { is_hybrid: false, ..self }
    }

    pub fn date(self, days: i32) -> i64 {
        if self.is_hybrid { rebase_days(days.into()) } else { days.into() }
    }
}

/// A wall-clock time.
#[derive(Clone, Copy)]
pub(super) struct Timestamp {
    pub seconds: i64,
    /// Less than a second, and never negative.
    pub nanos: i64,
}

/// Turns the two numbers that store a timestamp into the time on its writer's clock.
pub(super) struct WallClock {
    clock: Clock,
    zone: Zone,
    epoch: i64,
}

impl WallClock {
    pub fn new(clock: Clock, zone: Zone) -> Self {
        Self { clock, zone, epoch: ORC_EPOCH - zone.offset(ORC_EPOCH - zone.offset(ORC_EPOCH)) }
    }

    #[inline]
    pub fn read(&self, seconds: i64, nanos: i64) -> Result<Timestamp> {
        // The low three bits count the decimal zeros that were dropped, less one.
        const SCALES: [i64; 8] = [1, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
        let nanos = (nanos >> 3).saturating_mul(SCALES[(nanos & 7) as usize]);
        if nanos.unsigned_abs() >= SECOND_NANOS as u64 || seconds.unsigned_abs() > MAX_SECONDS {
            return Err(damaged("a timestamp is out of range"));
        }
        let mut instant = seconds + self.epoch;
        // Before 1970 writers round the seconds up. Java does so only from a millisecond on, and keeps
        // the fraction positive. Pyarrow makes the fraction negative.
        if nanos < 0 || (instant < 0 && nanos >= 1_000_000) {
            instant -= 1;
        }
        let offset =
            if self.clock.is_java { self.zone.java_offset(instant) } else { self.zone.offset(instant) };
        let seconds = if self.clock.is_hybrid { rebase_seconds(instant + offset) } else { instant + offset };
        Ok(Timestamp { seconds, nanos: nanos.rem_euclid(SECOND_NANOS) })
    }
}
