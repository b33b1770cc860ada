//! `CREATE TABLE` and the commands that load CSV twins, for `psql` and `sqlite3`.

use super::{Dialect, Table, is_real_in, plain_text};
use crate::error::{Fault, Result, shown};
use crate::format::Format;
use crate::model::names;
use crate::settings::{NumberStyle, Profile};
use crate::twin::Purpose;

struct Column {
    /// Quoted.
    name: String,
    /// As `explain` names it.
    kind: String,
}

/// How the CSV is written.
#[derive(PartialEq)]
struct Style {
    delimiter: char,
    null: String,
}

pub(super) fn statements(table: &Table, dialect: Dialect) -> Result<String> {
    let (located, engine) = (&table.located, table.located.engine()?);
    let (reports, style) =
        table.agreed("columns", "load them one at a time, or run ddl on the folder's own twin", |file| {
            let spec = located.spec(file, Some(Format::Csv))?;
            let settings = &spec.source.settings;
            let is_plain = settings.profile != Profile::Excel
                && settings.has_output_header()
                && settings.csv_decimal == NumberStyle::Point;
            if is_real_in(&spec, Format::Csv) || !is_plain {
                return Err(Fault::Usage(format!(
                    "{} is not a plain CSV twin, so a database could misread it; for a CSV source, \
                 twinfs convert makes a Parquet file to start from",
                    shown(&located.outside(file))
                )));
            }
            let style = Style {
                delimiter: settings.output_delimiter().into(),
                null: settings.csv_null.clone().unwrap_or_default(),
            };
            // A footer is enough only where the source states the twin's schema.
            let mut columns = if spec.has_preview() {
                engine.describe(&spec)?.1
            } else {
                engine.open_and_wait(spec, Purpose::Size)?.layout.report.columns.clone()
            };
            columns.iter_mut().for_each(|column| column.why.clear());
            Ok((columns, style))
        })?;
    // Files are loaded by position, so names may be made fit. PostgreSQL cuts them at 63 bytes.
    let fit = |name: &str| {
        let short = name
            .char_indices()
            .take_while(|(at, c)| at + c.len_utf8() <= 56 || name.len() <= 63 || dialect == Dialect::Sqlite);
        short.map(|(_, c)| if c.is_control() { '_' } else { c }).collect::<String>()
    };
    let keys = table.partition_keys()?;
    let is_new = |key: &&String| !reports.iter().any(|column| column.name.eq_ignore_ascii_case(key));
    let given = reports
        .iter()
        .map(|column| (&column.name, &*column.kind))
        .chain(keys.iter().filter(is_new).map(|key| (key, "text")));
    let unique = names::unique(given.clone().map(|(name, _)| fit(name)));
    let columns: Vec<Column> = unique
        .iter()
        .zip(given)
        .map(|(name, (_, kind))| Column { name: quoted(name), kind: kind.into() })
        .collect();
    let (loaded, added) = columns.split_at(reports.len());

    let name = quoted(&fit(&table.name));
    let type_of = if dialect == Dialect::Postgres { postgres_type } else { sqlite_type };
    let definitions = |columns: &[Column]| {
        columns
            .iter()
            .map(|column| format!("  {} {}", column.name, type_of(&column.kind)))
            .collect::<Vec<_>>()
            .join(",\n")
    };
    let mut lines = vec![format!("CREATE TABLE {name} (\n{}\n);", definitions(&columns))];
    let list = loaded.iter().map(|column| &*column.name).collect::<Vec<_>>().join(", ");
    for file in &table.files {
        let outside = located.outside(file);
        let path = plain_text(&outside)?;
        let values = table.levels(file).into_iter().filter(|(key, _)| is_new(&key)).map(|(_, value)| value);
        let values: Vec<String> =
            values.map(|value| value.map_or("NULL".into(), |value| literal(&value))).collect();
        if dialect == Dialect::Postgres {
            let defaults = added.iter().zip(&values);
            lines.extend(defaults.map(|(column, value)| {
                format!("ALTER TABLE {name} ALTER {} SET DEFAULT {value};", column.name)
            }));
            lines.push(format!(
                "\\copy {name} ({list}) FROM {} WITH ({})",
                literal(path),
                copy_options(loaded, &style)
            ));
        } else {
            // `.import` cannot give a null, so the rows pass through a table of text.
            let staging: Vec<String> = (0..loaded.len()).map(|at| format!("c{at} TEXT")).collect();
            let cells =
                loaded.iter().enumerate().map(|(at, column)| sqlite_value(at, column, &style)).chain(values);
            lines.push(format!("CREATE TEMP TABLE twinfs_import ({});", staging.join(", ")));
            lines.push(format!(".mode csv\n.separator {}", shell_word(&style.delimiter.to_string())));
            lines.push(format!(".import --skip 1 --schema temp {} twinfs_import", shell_word(path)));
            lines.push(format!(
                "INSERT INTO main.{name} SELECT {} FROM temp.twinfs_import;",
                cells.collect::<Vec<_>>().join(", ")
            ));
            lines.push("DROP TABLE temp.twinfs_import;".into());
        }
    }
    match dialect {
        Dialect::Postgres => lines.extend(
            added.iter().map(|column| format!("ALTER TABLE {name} ALTER {} DROP DEFAULT;", column.name)),
        ),
        _ => lines.push(".mode list".into()),
    }
    Ok(lines.join("\n") + "\n")
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// An argument of one of `sqlite3`'s dot commands.
fn shell_word(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\t', "\\t"))
}

fn copy_options(columns: &[Column], style: &Style) -> String {
    let mut options = format!(
        "FORMAT csv, HEADER true, ENCODING 'UTF8', DELIMITER {}, NULL {}",
        literal(&style.delimiter.to_string()),
        literal(&style.null)
    );
    // A null that is alone on its line is written as `""`.
    if let [only] = columns
        && only.kind != "text"
        && style.null.is_empty()
    {
        options += &format!(", FORCE_NULL ({})", only.name);
    }
    options
}

fn postgres_type(kind: &str) -> String {
    let name = match kind {
        "bool" => "boolean",
        "int" | "duration" => "bigint",
        "float" => "real",
        "double" => "double precision",
        "instant" => "timestamptz",
        "date" | "time" | "timestamp" | "interval" | "uuid" => kind,
        "list" | "map" | "struct" | "json" => "json",
        _ if kind.starts_with("decimal") => kind,
        _ => "text",
    };
    name.into()
}

fn sqlite_type(kind: &str) -> String {
    // SQLite keeps 15 digits of a decimal that it takes for a number.
    let precision =
        kind.strip_prefix("decimal(").and_then(|sizes| sizes.split(',').next()?.parse::<u32>().ok());
    let name = match kind {
        "bool" | "int" | "duration" => "INTEGER",
        "float" | "double" => "REAL",
        _ if precision.is_some_and(|precision| precision <= 15) => "NUMERIC",
        _ => "TEXT",
    };
    name.into()
}

/// By then an empty string and a null look alike in text, so text keeps the former.
fn sqlite_value(at: usize, column: &Column, style: &Style) -> String {
    match &*column.kind {
        "bool" => format!("CASE c{at} WHEN 'true' THEN 1 WHEN 'false' THEN 0 END"),
        "text" if style.null.is_empty() => format!("c{at}"),
        _ => format!("NULLIF(c{at}, {})", literal(&style.null)),
    }
}
