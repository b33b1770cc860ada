//! `CREATE EXTERNAL TABLE` over Parquet, for Hive, Impala and Spark.

use std::path::Path;

use super::{Dialect, Table, is_hidden, is_real_in, plain_text};
use crate::cli::complain;
use crate::error::{Fault, Result, printable};
use crate::format::Format;
use crate::model::names::for_hive;
use crate::model::{Field, FieldKind, GroupKind, LeafType, Logical, Physical, Repetition};
use crate::tree::partition;
use crate::twin::Purpose;

const HIVE_PROFILE: &str = "mount with --set profile=hive";

pub(super) fn statements(table: &Table, dialect: Dialect) -> Result<String> {
    let (located, engine) = (&table.located, table.located.engine()?);
    let schema = table.agreed(
        "columns",
        "mount with --only parquet, and set schema = \"union\" if their headers differ; or run ddl on the folder's own twin",
        |file| {
            let spec = located.spec(file, Some(Format::Parquet))?;
            if is_real_in(&spec, Format::Parquet) {
                return Ok(engine.describe(&spec)?.0);
            }
            Ok(engine.open_and_wait(spec, Purpose::Size)?.layout.schema.clone())
        },
    )?;
    let partitions = partitions(table)?;
    let is_partition = |node: &&Field| partitions.iter().any(|(key, _)| key.eq_ignore_ascii_case(&node.name));
    let columns = schema.iter().filter(|node| !is_partition(node));
    let columns =
        columns.map(|node| Ok(format!("  {} {}", name(&node.name, dialect)?, type_of(node, dialect)?)));
    let columns = columns.collect::<Result<Vec<_>>>()?.join(",\n");
    let keys = partitions
        .iter()
        .map(|(key, kind)| Ok(format!("{} {kind}", name(key, dialect)?)))
        .collect::<Result<Vec<_>>>()?;

    let table_name = format!(
        "`{}`",
        Some(for_hive(&table.name)).filter(|name| !name.is_empty()).unwrap_or("twinfs".into())
    );
    let partitioned =
        if keys.is_empty() { String::new() } else { format!("PARTITIONED BY ({})\n", keys.join(", ")) };
    let storage = if dialect == Dialect::Spark {
        format!("USING PARQUET\n{partitioned}")
    } else {
        format!("{partitioned}STORED AS PARQUET\n")
    };
    let url = |path| plain_text(&located.outside(path)).map(|text| format!("'file://{}'", literal(text)));
    let location = location(table, dialect);
    // Hive's metastore creates a table only on a folder, but then lets it move to one file.
    let moves = dialect == Dialect::Hive && location == table.files[0];
    let created_at = url(location.parent().filter(|_| moves).unwrap_or(location))?;
    let mut sql =
        format!("CREATE EXTERNAL TABLE {table_name} (\n{columns}\n)\n{storage}LOCATION {created_at};\n");
    if moves {
        sql += &format!("ALTER TABLE {table_name} SET LOCATION {};\n", url(location)?);
    }
    if dialect == Dialect::Impala && schema.iter().any(|node| is_partition(&node)) {
        complain(
            &"note: a partition key is also a column of the files, and Impala matches columns by position; query with SET PARQUET_FALLBACK_SCHEMA_RESOLUTION=name",
        );
    }
    match dialect {
        _ if keys.is_empty() => {}
        Dialect::Impala => sql += &format!("ALTER TABLE {table_name} RECOVER PARTITIONS;\n"),
        _ => sql += &format!("MSCK REPAIR TABLE {table_name};\n"),
    }
    Ok(sql)
}

/// Hive and Impala want a folder, and read every file in it.
fn location(table: &Table, dialect: Dialect) -> &Path {
    let (tree, first) = (&table.located.tree, &table.files[0]);
    let folder = first.parent().unwrap_or(first);
    let listing = tree.list(&tree.at(folder));
    let visible = listing.iter().flat_map(|listing| &listing.shown).filter(|shown| !is_hidden(&shown.name));
    let strangers = visible
        .filter(|shown| partition(&shown.name).is_none() && !table.files.contains(&folder.join(&shown.name)));
    match (table.is_folder, strangers.count() > 0) {
        (true, has_others) => {
            if has_others {
                complain(
                    &"note: the folder shows other files too, which the engine would try to read; mount with --only parquet",
                );
            }
            &table.located.path
        }
        (false, false)
            if dialect != Dialect::Spark
                && listing.is_ok_and(|listing| listing.folders().next().is_none()) =>
        {
            folder
        }
        (false, _) => {
            if dialect != Dialect::Spark {
                complain(
                    &"note: the location is a file, which some engines refuse; give it a folder of its own, and mount with --only parquet",
                );
            }
            first
        }
    }
}

/// The key of each level of `key=value` folders, with a type that keeps all its values as they are.
fn partitions(table: &Table) -> Result<Vec<(String, &'static str)>> {
    let typed = table.partition_keys()?.into_iter().enumerate().map(|(at, key)| {
        let values: Vec<String> =
            table.files.iter().filter_map(|file| table.levels(file).swap_remove(at).1).collect();
        let is_int = |value: &String| value.parse::<i64>().is_ok_and(|number| number.to_string() == *value);
        let is_date =
            |value: &String| value.parse::<chrono::NaiveDate>().is_ok_and(|date| date.to_string() == *value);
        let kind = if values.iter().all(is_int) {
            "BIGINT"
        } else if values.iter().all(is_date) {
            "DATE"
        } else {
            "STRING"
        };
        (key, kind)
    });
    Ok(typed.collect())
}

/// Columns are matched by name, so one that an engine cannot take has to be renamed in the twin.
fn name(name: &str, dialect: Dialect) -> Result<String> {
    let is_usable = match dialect {
        // Spark expands `${...}` even inside quotes.
        Dialect::Spark => !name.contains(char::is_control) && !name.contains("${"),
        _ => name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'),
    };
    if !is_usable || name.is_empty() {
        return Err(Fault::Usage(format!(
            "the engine would refuse the name \"{}\"; {HIVE_PROFILE}",
            printable(name)
        )));
    }
    Ok(format!("`{}`", name.replace('`', "``")))
}

/// The inside of a string in single quotes. Shells split at `;` and expand `${...}` before they
/// look at quotes, so those are written in octal.
fn literal(text: &str) -> String {
    text.replace('\\', "\\\\").replace('\'', "\\'").replace(';', "\\073").replace("${", "\\044{")
}

fn type_of(node: &Field, dialect: Dialect) -> Result<String> {
    let item = item_type(node, dialect)?;
    Ok(if node.repetition == Repetition::Repeated { format!("ARRAY<{item}>") } else { item })
}

fn item_type(node: &Field, dialect: Dialect) -> Result<String> {
    let (kind, children) = match &node.kind {
        FieldKind::Leaf(leaf) => return leaf_type(&node.name, *leaf, dialect),
        FieldKind::Group(kind, children) => (kind, &children[..]),
    };
    let inner = match children {
        [Field { kind: FieldKind::Group(_, inner), .. }] => &inner[..],
        _ => &[],
    };
    Ok(match (kind, children, inner) {
        (GroupKind::Variant, ..) if dialect == Dialect::Spark => "VARIANT".into(),
        (GroupKind::Map, _, [key, value]) => {
            format!("MAP<{}, {}>", type_of(key, dialect)?, type_of(value, dialect)?)
        }
        (GroupKind::List, [repeated], [item]) if node.wraps_items_in(repeated) => {
            format!("ARRAY<{}>", type_of(item, dialect)?)
        }
        (GroupKind::List, [repeated], _) => type_of(repeated, dialect)?,
        _ => {
            let fields = children
                .iter()
                .map(|field| Ok(format!("{}: {}", name(&field.name, dialect)?, type_of(field, dialect)?)));
            format!("STRUCT<{}>", fields.collect::<Result<Vec<_>>>()?.join(", "))
        }
    })
}

fn leaf_type(column: &str, leaf: LeafType, dialect: Dialect) -> Result<String> {
    let name = match (leaf.physical, leaf.logical) {
        (_, Logical::Decimal { precision, scale }) => return Ok(format!("DECIMAL({precision},{scale})")),
        (Physical::Int96, _) => "TIMESTAMP",
        (_, Logical::Timestamp { utc: false, .. } | Logical::NanosOrInfinity { utc: false })
            if dialect == Dialect::Spark =>
        {
            "TIMESTAMP_NTZ"
        }
        (_, Logical::Timestamp { .. } | Logical::NanosOrInfinity { .. }) => {
            if dialect == Dialect::Hive {
                complain(&format_args!(
                    "note: Hive 2 cannot read the timestamps of \"{}\"; {HIVE_PROFILE}",
                    printable(column)
                ));
            }
            "TIMESTAMP"
        }
        (_, Logical::Date) => "DATE",
        (_, Logical::Text) => "STRING",
        (_, Logical::Narrow(8)) => "TINYINT",
        (_, Logical::Narrow(_)) => "SMALLINT",
        (Physical::Int32, Logical::Unsigned) if dialect == Dialect::Spark => "BIGINT",
        (Physical::Int64, Logical::Unsigned) if dialect == Dialect::Spark => "DECIMAL(20,0)",
        (_, Logical::Unsigned) => {
            return Err(Fault::Value {
                column: column.into(),
                problem: "is unsigned, and this engine would read large values as negative".into(),
            });
        }
        (Physical::Bool, _) => "BOOLEAN",
        (Physical::Int32, _) => "INT",
        (Physical::Int64, _) => "BIGINT",
        (Physical::Float, _) => "FLOAT",
        (Physical::Double, _) => "DOUBLE",
        // Impala has BINARY only from version 4.2.
        (Physical::Bytes | Physical::Fixed(_), _) if dialect == Dialect::Impala => "STRING",
        (Physical::Bytes | Physical::Fixed(_), _) => "BINARY",
    };
    Ok(name.into())
}
