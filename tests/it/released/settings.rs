//! The keys and values of the settings, and a `twinfs.toml` that uses every key.

use parquet::basic::Compression;
use parquet::file::reader::{FileReader, SerializedFileReader};

use crate::support::*;

#[test]
fn a_released_twinfs_toml_gives_the_same_values() {
    let ledger = b"Ledger 2031\n# draft\nname;amount;day;n\n'Zo\xeb\\'s; ok';1,5;2031|01|02;-999\nB;-;2031|01|03;2\nTotal\n";
    let site = Site::with(&[
        ("twinfs.toml", include_bytes!("twinfs.toml")),
        ("eu.csv", b"day,n\n02/01/2031,1\n"),
        ("us/a/deep-1.csv", b"day,n,zip\n02/01/2031,1,1.50\n"),
        ("ledger.dat", ledger),
        ("loose.csv", b"a,b\n1.50,2\n,\n3,4,5\n6,7\n"),
        ("strict.csv", b"a,b\n1,2\n3\n"),
        ("parts/a.csv", b"Trip ID,x\n1,2\n"),
        ("parts/b.csv", b"Trip ID,y\n1.5,3\n"),
        ("typed.parquet", &parquet_of(b"a,b\n1,\n2,x\n", &[])),
    ])
    .mount("");
    for (twin, values) in [
        ("eu.parquet", "day,n\n2031-01-02,1\n"),
        ("us/a/deep-1.parquet", "day,n,zip\n2031-02-01,1.0,1.50\n"),
        ("ledger.parquet", "name,amount,day,n\nZoë's; ok,1.50,2031-01-02,\nB,,2031-01-03,2\n"),
        ("loose.parquet", "column_1,column_2\na,b\n1.50,2\n,\n6,7\n"),
        ("parts/a.parquet", "trip_id,x,y\n1.0,2,\n"),
    ] {
        assert_eq!(csv_of(&site.read(twin)), values, "{twin}");
    }
    assert_eq!(text(&site.read("typed.csv")), "a\tb\n1\t\\N\n2\tx\n");
    assert_refused(&site.sh("cat mnt/strict.parquet"), &["Input/output error"]);

    let ledger = SerializedFileReader::new(bytes::Bytes::from(site.read("ledger.parquet"))).unwrap();
    let name = ledger.metadata().row_group(0).column(0);
    assert!(matches!(name.compression(), Compression::ZSTD(_)));
    assert!(name.bloom_filter_offset().is_some());
}

const VALUES: &[(&str, &[&str])] = &[
    ("format", &["csv"]),
    ("encoding", &["utf-8", "utf-8-sig", "windows-1252", "cp1252", "latin-1", "utf-16le", "shift_jis"]),
    ("delimiter", &[",", "';'", "|", "', '", "tab", "\\t", "none", "''"]),
    ("quote", &["\"", "'", "none"]),
    ("escape", &["double", "doubled", "backslash", "\"", "'", "\\"]),
    ("comment", &["#", "%"]),
    ("header", &["true", "false"]),
    ("skip_rows", &["0", "2"]),
    ("skip_footer", &["0", "2"]),
    ("keep_empty_rows", &["true", "false"]),
    ("bad_rows", &["error", "skip", "keep"]),
    ("strict", &["true", "false"]),
    ("null_values", &["-", "[]", "['-', '?', -999]"]),
    ("decimal", &[".", ",", "point", "comma"]),
    ("date_order", &["dmy", "mdy", "DMY"]),
    ("date_format", &["%d/%m/%y", "['%Y%m%d', '%d.%m.%Y %H:%M:%S.%f']"]),
    ("types", &["{ a = 'int', b = 'text' }"]),
    (
        "types.a",
        &["bool", "int", "double", "decimal(12,2)", "DECIMAL(38, 0)", "date", "timestamp", "instant", "text"],
    ),
    ("all_text", &["true", "false"]),
    ("schema", &["file", "folder", "union"]),
    ("compression", &["snappy", "zstd", "none"]),
    ("row_group_size", &["1", "64MiB", "1MB", "512MiB"]),
    ("bloom_filter", &["a", "['a', 'b']"]),
    ("csv_delimiter", &[",", ";", "|", "tab"]),
    ("csv_null", &["''", "NULL", "\\N"]),
    ("binary", &["hex", "text"]),
    ("profile", &["default", "hive", "excel"]),
];

/// The source is Parquet, so no setting for CSV can fail for not fitting it. Only `format` would.
#[test]
fn every_released_key_takes_its_released_values() {
    let site = Site::with(&[("t.parquet", &parquet_of(b"a,b\n1,2\n", &[])), ("t.txt", b"a,b\n1,2\n")]);
    let convert = |key: &str, value: &str| {
        let (source, to) = match key {
            "format" => ("t.txt", twinfs::Format::Parquet),
            _ => ("t.parquet", twinfs::Format::Csv),
        };
        twinfs::convert(site.source(source), to, &twinfs::Options::new().set(key, value), Vec::new())
    };
    for (key, values) in VALUES {
        for value in *values {
            convert(key, value).unwrap_or_else(|error| panic!("{key}={value}: {error}"));
        }
        assert!(convert(key, "[[1.5]]").is_err(), "the value of {key} is not looked at");
    }
}
