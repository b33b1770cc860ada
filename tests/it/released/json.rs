//! The fields of `explain --json` and `status --json`.

use serde_json::{Value, json};

use crate::support::*;

/// Asserts that `found` has all that `wanted` has, and perhaps more fields. In `wanted`, `"<text>"`,
/// `"<count>"` and `"<number>"` stand for any value of that kind.
#[track_caller]
fn assert_has(found: &Value, wanted: &Value, place: &str) {
    match wanted {
        Value::Object(fields) => {
            assert!(found.is_object(), "{place} is {found}");
            for (name, wanted) in fields {
                let field = found.get(name).unwrap_or_else(|| panic!("{place} has no {name}: {found}"));
                assert_has(field, wanted, &format!("{place}.{name}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(found.as_array().map(Vec::len), Some(items.len()), "{place} is {found}");
            for (at, wanted) in items.iter().enumerate() {
                assert_has(&found[at], wanted, &format!("{place}[{at}]"));
            }
        }
        _ if wanted == "<text>" => assert!(found.is_string(), "{place} is {found}"),
        _ if wanted == "<count>" => assert!(found.is_u64(), "{place} is {found}"),
        _ if wanted == "<number>" => assert!(found.is_number(), "{place} is {found}"),
        _ => assert_eq!(found, wanted, "{place}"),
    }
}

fn explain(site: &Site, arguments: &str) -> Value {
    serde_json::from_slice(&site.sh(&format!("$TWINFS explain --json {arguments}")).stdout).unwrap()
}

#[test]
fn explain_keeps_its_fields_and_its_names_of_types() {
    let csv = "yes;n;x;big;day;at;utc;zip\n\
               true;1;2.5;9007199254740993.5;2031-01-02;2031-01-02 03:04:05;2031-01-02T03:04:05Z;00731\n\
               false;2\n";
    let site = Site::with(&[("t.csv", csv.as_bytes())]);
    let column = |name: &str, kind: &str| json!({ "name": name, "type": kind, "why": "<text>" });
    let detected = |value: Value| json!({ "value": value, "origin": "detected" });
    let parquet = site.converted("t.csv", &["--set=delimiter=;"]);
    let wanted = json!({
        "source": site.source("t.csv"), "format": "parquet", "config": null,
        "size": parquet.len(), "rows": 2, "row_groups": 1,
        "dialect": {
            "encoding": detected(json!("UTF-8")),
            "delimiter": { "value": ";", "origin": "set" },
            "quote": detected(json!("\"")),
            "escape": detected(json!("double")),
            "header": detected(json!(true)),
            "skip_rows": detected(json!(0)),
        },
        "columns": [
            column("yes", "bool"), column("n", "int"), column("x", "double"), column("big", "decimal(38,1)"),
            column("day", "date"), column("at", "timestamp"), column("utc", "instant"), column("zip", "text"),
        ],
        "notes": ["<text>"], "error": null,
    });
    assert_has(&explain(&site, "data/t.csv --set 'delimiter=;'"), &wanted, "explain");

    site.write("u.parquet", parquet_of(b"n,zip\n1,00731\n", &[]));
    site.write("twinfs.toml", "");
    let wanted = json!({
        "source": site.source("u.parquet"), "format": "csv", "config": site.source("twinfs.toml"),
        "size": 14, "rows": 1, "row_groups": 1, "dialect": {},
        "columns": [column("n", "int"), column("zip", "text")], "notes": [], "error": null,
    });
    assert_has(&explain(&site, "data/u.parquet"), &wanted, "explain");
}

#[test]
fn explain_keeps_the_fields_of_an_error() {
    let site = Site::with(&[("bad.csv", b"a,b\n1,2\n3,4,5\n")]);
    let wanted = json!({
        "source": site.source("bad.csv"), "format": "parquet", "config": null,
        "error": { "message": "<text>", "line": 3, "rule": "<text>" },
    });
    assert_has(&explain(&site, "data/bad.csv"), &wanted, "explain");
    let wanted = json!({ "error": { "message": "<text>", "line": null, "rule": null } });
    assert_has(&explain(&site, "data/missing.csv"), &wanted, "explain");
}

#[test]
fn status_keeps_its_fields() {
    let endless = endless_parquet();
    let site =
        Site::with(&[("endless.parquet", &endless), ("bad.csv", b""), ("x.csv", b"a\n"), ("x.parquet", b"")])
            .mount("--threads 1");
    assert_refused(&site.sh("cat mnt/bad.parquet"), &["Input/output error"]);
    site.run("ls -l mnt/endless.csv");
    eventually("the measure starts", || site.is_measuring("endless.csv"));
    let cache =
        json!({ "used_bytes": "<count>", "limit_bytes": "<count>", "hits": "<count>", "misses": "<count>" });
    let wanted = json!({
        "version": env!("CARGO_PKG_VERSION"), "pid": "<count>", "threads": 1,
        "source": site.path("data"), "mountpoint": site.path("mnt"), "cache_dir": site.path("cache"),
        "memory_cache": cache, "disk_cache": cache,
        "counters": {
            "source_bytes_read": "<count>", "twin_bytes_served": "<count>", "measures": "<count>",
            "renders": "<count>", "surveys": "<count>", "decodes": "<count>",
        },
        "nodes": "<count>", "open_handles": "<count>",
        "measuring": [
            { "twin": "endless.csv", "progress": "<number>", "source_bytes": endless.len(), "seconds": "<number>" },
        ],
        "failed": [{ "twin": "bad.parquet", "cause": "<text>" }],
        "shadowed": [{ "source": "x.csv", "by": "x.parquet" }, { "source": "x.parquet", "by": "x.csv" }],
        "shadowed_is_complete": true,
    });
    assert_has(&site.status(), &wanted, "status");
}
