//! A folder's twin.

use std::fs::File;
use std::io::Read;

use crate::live::shows;
use crate::support::*;

fn csv(site: &Site, twin: &str) -> String {
    text(&site.read(twin))
}

#[test]
fn a_folder_opens_as_one_table_in_every_format_and_is_listed_on_request() {
    let site = Site::with(&[
        ("sales/part-10.parquet", &parquet_of(b"id,kg\n3,0.5\n", &[])),
        ("sales/part-9", &parquet_of(b"KG,id,note\n2,2,x\n", &[])),
        ("sales/part-1.tsv", b"id\tkg\n1\t7\n"),
        ("sales/_SUCCESS", b""),
        ("sales/.part-9.crc", b"crc"),
        ("sales/_temporary/part-0.csv", b"id,kg\n99,99\n"),
        ("docs/readme.txt", b"words"),
    ])
    .mount("");
    let expected = "id,kg,note\n1,7.0,\n2,2.0,x\n3,0.5,\n";
    assert_eq!(csv(&site, "sales.csv"), expected);
    assert_eq!(csv_of(&site.read("sales.parquet")), expected);
    assert!(csv(&site, "sales.jsonl").starts_with("{\"id\":1,\"kg\":7.0,\"note\":null}\n"));
    assert_eq!(site.names(""), ["docs", "sales"]);
    assert!(!site.mounted("docs.csv").exists());
    site.run("$TWINFS convert data/sales -o out.parquet; cmp out.parquet mnt/sales.parquet");
    assert!(site.run("$TWINFS explain mnt/sales").contains("3 parts"));

    site.write("twinfs.toml", "[[rule]]\npath = 'sales/'\ntable = true\nparts = '*.parquet'");
    shows("the table is listed", || {
        site.names("") == ["docs", "sales", "sales.csv", "sales.parquet", "twinfs.toml"]
    });
    assert_eq!(csv(&site, "sales.csv"), "id,kg\n3,0.5\n");
}

#[test]
fn a_file_or_its_twin_keeps_its_name_from_a_folder() {
    let part = parquet_of(b"n,m\n1,2\n", &[]);
    let site =
        Site::with(&[("a/0.parquet", &part), ("a.csv", b"n,m\n3,4\n"), ("b.parquet/0.parquet", &part)])
            .mount("");
    assert_eq!(csv_of(&site.read("a.parquet")), "n,m\n3,4\n");
    assert_eq!(csv(&site, "b.csv"), "n,m\n1,2\n");
}

#[test]
fn partitions_become_columns_and_csv_parts_are_typed_as_one_file() {
    let site = Site::with(&[
        ("t/region=US%2FEast/year=2024/a.csv", b"zip,kg\n94127,3\n"),
        ("t/region=NA/year=2025/b.csv", b"kg;zip\n2.5;02128\n"),
        ("t/region=__HIVE_DEFAULT_PARTITION__/year=999/c.csv", b"zip\n1\n"),
    ])
    .mount("");
    let expected = "kg,zip,region,year\n2.5,02128,NA,2025\n3.0,94127,US/East,2024\n,1,,999\n";
    assert_eq!(csv(&site, "t.csv"), expected);
    assert_eq!(csv_of(&site.read("t.parquet")), expected);
    let types = site.run("$TWINFS explain --json mnt/t.parquet | grep '\"type\"' | cut -d'\"' -f4 | xargs");
    assert_eq!(types, "double text text int\n");
}

#[test]
fn a_conflict_names_both_files_and_a_broken_part_is_named() {
    let (numbers, words) = (parquet_of(b"n,m\n1,2\n", &[]), parquet_of(b"n,m\n1,two\n", &[]));
    let site = Site::with(&[
        ("mixed/a.parquet", &numbers),
        ("mixed/b.parquet", &words),
        ("cut/a.parquet", &numbers),
        ("cut/b.parquet", &numbers[..20]),
        ("blank/a.parquet", &parquet_of(b"n,m\n1,\n", &[])),
        ("blank/b.parquet", &numbers),
    ])
    .mount("");
    assert_refused(&site.sh("cat mnt/mixed.csv"), &["Input/output error"]);
    assert_refused(
        &site.sh("$TWINFS explain mnt/mixed"),
        &["\"m\"", "int in a.parquet", "text in b.parquet"],
    );
    assert_refused(&site.sh("$TWINFS explain mnt/cut.csv"), &["cut/b.parquet", "damaged"]);
    assert_eq!(csv(&site, "blank.csv"), "n,m\n1,\n1,2\n", "a column with no value has no say in its type");
}

#[test]
fn a_new_part_costs_one_measure_unless_it_changes_the_schema() {
    let site = Site::new();
    for part in 0..20 {
        site.write(format!("t/{part}.csv"), format!("n,m\n{part},1\n"));
    }
    let site = site.mount("");
    let rows = || csv_of(&site.read("t.parquet")).lines().count() - 1;
    assert_eq!((rows(), site.counter("measures")), (20, 20));
    site.write("t/20.csv", "n,m\n20,1\n");
    shows("the new part", || rows() == 21);
    assert_eq!(site.counter("measures"), 21);
    site.write("t/21.csv", "n,m\n21,0.5\n");
    shows("the wider part", || rows() == 22);
    assert!(csv_of(&site.read("t.parquet")).starts_with("n,m\n0,1.0\n"));
}

#[test]
fn an_open_table_keeps_its_version_or_fails() {
    let site =
        Site::with(&[("t/a.csv", &table(2000, 1)), ("t/b.csv", &table(2000, 2))]).mount("--cache-size 0");
    let expected = site.converted("t", &["--to=csv"]);
    let [mut before_addition, mut before_edit] = [(); 2].map(|()| File::open(site.mounted("t.csv")).unwrap());
    site.write("t/c.csv", table(10, 3));
    let mut first = [0; 100];
    before_addition.read_exact(&mut first).unwrap();
    assert!(expected.starts_with(&first));
    site.replace("t/b.csv", table(2000, 4));
    let mut bytes = Vec::new();
    let outcome = before_edit.read_to_end(&mut bytes);
    assert!(expected.starts_with(&bytes) && (outcome.is_err() || bytes == expected));
    shows("the new version", || site.read("t.csv") == site.converted("t", &["--to=csv"]));
}

#[test]
fn what_is_left_out_gets_a_note() {
    let rows = b"n,m\n1,2\n";
    let site =
        Site::with(&[("t/a.csv", rows), ("t/a.parquet", &parquet_of(rows, &[])), ("t/000000_0", b"3,4\n")])
            .mount("");
    assert_eq!(csv(&site, "t.csv"), "n,m\n1,2\n");
    let explained = site.run("$TWINFS explain mnt/t");
    assert!(explained.contains("first 000000_0") && explained.contains("first a.csv"), "{explained}");
}

#[test]
fn under_allow_other_a_table_is_no_more_open_than_its_parts() {
    if !is_root("--allow-other") {
        return;
    }
    let rows = b"n,m\n1,2\n";
    let site = Site::with(&[
        ("open/a.csv", rows),
        ("file/a.csv", rows),
        ("file/b.csv", rows),
        ("folder/k=1/a.csv", rows),
    ]);
    site.run("chmod 600 data/file/b.csv; chmod 700 data/folder/k=1");
    let site = site.mount("--allow-other");
    let read =
        |twin: &str| site.sh(&format!("setpriv --reuid 65534 --regid 65534 --clear-groups cat mnt/{twin}"));
    assert_eq!(stdout(read("open.csv")), rows);
    assert_refused(&read("file.csv"), &["Permission denied"]);
    assert_refused(&read("folder.csv"), &["Permission denied"]);
}

#[test]
fn nested_fields_are_matched_by_name_and_widened() {
    let site = Site::with(&[
        ("t/a.jsonl", b"{\"at\": {\"x\": 1}, \"legs\": [{\"km\": 2}, null]}\n{\"at\": null, \"legs\": []}\n"),
        ("t/b.jsonl", b"{\"legs\": [{\"by\": \"bus\", \"km\": 0.5}], \"at\": {\"y\": \"n\", \"x\": 3}}\n"),
        ("t/c.jsonl", b"{\"id\": 7}\n"),
    ]);
    site.run("$TWINFS convert data/t/b.jsonl -o data/t/b.parquet; rm data/t/b.jsonl");
    let site = site.mount("");
    let expected = [
        r#"{"at":{"x":1,"y":null},"legs":[{"km":2.0,"by":null},null],"id":null}"#,
        r#"{"at":null,"legs":[],"id":null}"#,
        r#"{"at":{"x":3,"y":"n"},"legs":[{"km":0.5,"by":"bus"}],"id":null}"#,
        r#"{"at":null,"legs":null,"id":7}"#,
    ];
    assert_eq!(csv(&site, "t.jsonl").lines().collect::<Vec<_>>(), expected);
    for format in ["parquet", "arrow"] {
        let back = site.run(&format!("cp mnt/t.{format} .; $TWINFS convert t.{format} -o - --to jsonl"));
        assert_eq!(back.lines().collect::<Vec<_>>(), expected, "{format}");
    }
}
