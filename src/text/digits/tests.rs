use rand::prelude::*;

use super::*;

fn text(write: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut out = Vec::new();
    write(&mut out);
    String::from_utf8(out).unwrap()
}

#[test]
fn integers_and_decimals_agree_with_the_standard_library() {
    let mut rng = StdRng::seed_from_u64(3);
    let edges = (0..19).flat_map(|power| [10_i64.pow(power), 10_i64.pow(power) - 1]);
    let random = (0..20_000).map(|_| rng.random::<i64>() >> rng.random_range(0..64));
    for value in edges.chain([i64::MIN, i64::MAX]).chain(random) {
        assert_eq!(text(|out| put_signed(out, value)), value.to_string());
        assert_eq!(digit_count(value as u64) as usize, (value as u64).to_string().len());
        for scale in [1, 2, 8, 20] {
            let digits = format!("{:01$}", value.unsigned_abs(), scale + 1);
            let (whole, fraction) = digits.split_at(digits.len() - scale);
            let expected = format!("{}{whole}.{fraction}", if value < 0 { "-" } else { "" });
            assert_eq!(text(|out| put_decimal(out, value.into(), scale as u32)), expected);
            let wide = [[(value >> 63) as u8; 16], i128::from(value).to_be_bytes()].concat();
            assert_eq!(text(|out| put_stored_decimal(out, &wide, scale as u32)), expected);
        }
    }
}

#[test]
fn floats_are_short_and_never_look_like_integers_or_codes() {
    let cases = [
        (1.0, "1.0"),
        (0.1, "0.1"),
        (1e21, "1e+21"),
        (1e-7, "1e-7"),
        (-0.0, "-0.0"),
        (f64::NAN, "NaN"),
        (f64::NEG_INFINITY, "-inf"),
    ];
    for (value, expected) in cases {
        assert_eq!(text(|out| put_float(out, value)), expected);
    }
    assert_eq!(text(|out| put_float(out, 1.1_f32)), "1.1");
    for (bits, expected) in
        [(0x2e66, "0.1"), (0xc000, "-2.0"), (0x7bff, "65500.0"), (1, "6e-8"), (0xfe00, "NaN")]
    {
        assert_eq!(text(|out| put_half(out, bits)), expected);
    }
}

#[test]
fn times_have_a_fraction_only_if_there_is_one() {
    let stamp = |count, unit| text(|out| put_timestamp(out, count, unit, None));
    assert_eq!(stamp(1_706_710_380, Unit::Seconds), "2024-01-31 14:13:00");
    assert_eq!(stamp(-1, Unit::Millis), "1969-12-31 23:59:59.999");
    assert_eq!(stamp(10, Unit::Micros), "1970-01-01 00:00:00.000010");
    assert_eq!(stamp(123_456_789, Unit::Nanos), "1970-01-01 00:00:00.123456789");
    assert_eq!(text(|out| put_time(out, 51_180_000, Unit::Millis)), "14:13:00");
    assert_eq!(text(|out| put_date(out, FOUR_DIGIT_YEARS.end)), "+10000-01-01");
    assert_eq!(text(|out| put_date(out, FOUR_DIGIT_YEARS.start)), "0000-01-01");
}

#[test]
fn an_instant_has_the_offset_of_its_zone_at_that_time() {
    for (zone, seconds, expected) in [
        ("UTC", 0, "1970-01-01 00:00:00+00:00"),
        ("Europe/Berlin", 1_729_990_799, "2024-10-27 02:59:59+02:00"),
        ("Europe/Berlin", 1_729_990_800, "2024-10-27 02:00:00+01:00"),
        ("Asia/Kolkata", 1_704_060_000, "2024-01-01 03:30:00+05:30"),
        ("-00:30", 0, "1969-12-31 23:30:00-00:30"),
        ("America/Los_Angeles", -3_786_825_600, "1849-12-31 16:07:02-07:52:58"),
    ] {
        assert_eq!(text(|out| put_timestamp(out, seconds, Unit::Seconds, Zone::parse(zone))), expected);
    }
}

#[test]
fn int96_reaches_the_first_and_the_last_year() {
    for (nanos, expected) in [
        (-62_135_596_800_000_000_000, "0001-01-01 00:00:00"),
        (253_402_300_799_999_999_999, "9999-12-31 23:59:59.999999999"),
    ] {
        let mut values = crate::model::Values::default();
        values.push_int96(nanos);
        assert_eq!(text(|out| put_int96(out, values.strings.get(0), None)), expected);
    }
}
