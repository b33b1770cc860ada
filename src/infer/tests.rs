use rand::prelude::*;

use super::cell::{Class, Classifier, Value};
use super::marks::{style, styled};
use super::quick::Quick;
use super::*;
use crate::settings::{ColumnType, DateOrder, NumberStyle};

fn reading(kind: ColumnType) -> Reading {
    Reading { kind, style: NumberStyle::Point, order: DateOrder::DayFirst }
}

/// A cell near one of the usual spellings.
fn near_miss(rng: &mut StdRng) -> Vec<u8> {
    let digits = |rng: &mut StdRng, most: usize| -> String {
        (0..rng.random_range(1..=most)).map(|_| char::from(rng.random_range(b'0'..=b'9'))).collect()
    };
    let date = format!(
        "{:04}-{:02}-{:02}",
        rng.random_range(0..10_000),
        rng.random_range(0..14),
        rng.random_range(0..33)
    );
    let time = format!(
        "{:02}:{:02}:{:02}",
        rng.random_range(0..25),
        rng.random_range(0..61),
        rng.random_range(0..61)
    );
    let text = match rng.random_range(0..11) {
        9 | 10 => {
            let words = "e5 E-3 x1F st nd RD th may Sept -Jan-05 US$ R$ f0 Street nan a";
            let word = words.split(' ').choose(rng).unwrap();
            let [gap, end] =
                [["", " ", "-"], ["", " 2020", " May 2020"]].map(|all| *all.choose(rng).unwrap());
            format!("{}{gap}{word}{end}", digits(rng, 4))
        }
        0 => digits(rng, 21),
        1 => format!("-{}", digits(rng, 9)),
        2 => format!("{}.{}", digits(rng, 4), digits(rng, 4)),
        3 => format!("{}.{}", digits(rng, 17), digits(rng, 20)),
        4 => format!("{}", (rng.random::<f64>() - 0.5) * 10_f64.powi(rng.random_range(-9..17))),
        5 => date,
        6 => format!("{date}T{time}.{}Z", digits(rng, 7)),
        7 => format!("{date} {time}{}", ["", "+00:00"].choose(rng).unwrap()),
        _ => [
            "true",
            "FALSE",
            "NA",
            "n/a",
            " nan",
            "inf",
            "May 1 2020",
            "US$5",
            "R$5",
            "\u{2212}5",
            "null",
            "a",
            " ",
        ]
        .choose(rng)
        .unwrap()
        .to_string(),
    };
    let mut text = text.into_bytes();
    if rng.random_ratio(1, 4) {
        let at = rng.random_range(0..text.len());
        text[at] = *b"0-+.,:eZ /\x0e\x14\xff".choose(rng).unwrap();
    }
    text
}

#[test]
fn the_quick_readers_agree_with_the_classifier() {
    type Read = fn(&[u8], std::ops::Range<usize>, marks::Marks) -> Option<Quick>;
    let readers: [(Read, ColumnType); 5] = [
        (quick::integer, ColumnType::Int),
        (quick::double, ColumnType::Double),
        (quick::date, ColumnType::Date),
        (quick::timestamp, ColumnType::Timestamp),
        (quick::boolean, ColumnType::Bool),
    ];
    let (mut rng, classifier, mut taken) = (StdRng::seed_from_u64(7), Classifier::default(), [0; 6]);
    for _ in 0..100_000 {
        let text = near_miss(&mut rng);
        let after = *[&b",7"[..], b"\n.", b"\"a", b".5"].choose(&mut rng).unwrap();
        let padded = [&text[..], &after.repeat(32)].concat();
        let (cell, shown) = (classifier.classify(&text, None), text.escape_ascii().to_string());
        let mut evidence = Evidence::default();
        evidence.observe(&cell, Default::default);
        for ((read, kind), taken) in readers.iter().zip(&mut taken) {
            let Some(quick) = read(&padded, 0..text.len(), 0) else { continue };
            assert_eq!(Some(Value::Word(quick.word)), cell.value(reading(*kind)), "{shown}");
            assert_eq!(
                (quick.marks, quick.whole as u8, [quick.places as u8, 0]),
                (cell.marks, evidence.whole, evidence.scale),
                "{shown}"
            );
            *taken += 1;
        }
        if quick::is_text(&padded, 0..text.len()) {
            assert_eq!((cell.class(), cell.marks), (Some(Class::Text), marks::TEXT), "{shown}");
            taken[5] += 1;
        }
    }
    assert!(taken.iter().all(|&count| count > 500), "{taken:?}");
}

#[test]
fn doubles_agree_with_the_standard_library_and_so_does_their_exactness() {
    let (mut rng, classifier) = (StdRng::seed_from_u64(8), Classifier::default());
    for _ in 0..50_000 {
        let mantissa = (rng.random::<u64>() >> rng.random_range(0..24)).to_string();
        let exponent = if rng.random() { rng.random_range(-12..18) } else { rng.random_range(-300..300) };
        let text = format!("{}.{}e{exponent}", &mantissa[..1], &mantissa[1..]);
        let expected: f64 = text.parse().unwrap();
        let cell = classifier.classify(text.as_bytes(), None);
        assert_eq!(cell.value(reading(ColumnType::Double)), Some(Value::Word(expected.to_bits())), "{text}");
        let digits =
            |printed: &str| printed.split('e').next().unwrap().replace('.', "").trim_matches('0').to_owned();
        let printed =
            [zmij::Buffer::new().format(expected).to_owned(), format!("{expected:.*e}", mantissa.len() - 1)];
        let is_exact = printed.iter().any(|printed| digits(printed) == digits(&text));
        assert_eq!(cell.marks & styled(style::INEXACT, NumberStyle::Point) == 0, is_exact, "{text}");
    }
}
