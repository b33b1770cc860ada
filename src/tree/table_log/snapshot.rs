//! The actions of a Delta log, the state that they add up to, and what of it can be read.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::Deserialize;

use super::paths::{TablePaths, Uri};
use super::{DeclaredColumn, LoggedFile, LoggedTable};
use crate::error::{Fault, Result, excerpt, shown};
use crate::fs::Location;
use crate::settings::ColumnType;

const NEWEST_READER_VERSION: u32 = 3;

/// The first two are refused where a table makes use of them, and the others need nothing more of a reader
/// than it does for any folder.
const READER_FEATURES: &[&str] = &[
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantShredding",
    "variantShredding-preview",
    "variantType",
    "variantType-preview",
];

pub(super) fn damaged(detail: impl fmt::Display) -> Fault {
    Fault::damaged("Delta log", detail)
}

fn unsupported(what: impl fmt::Display) -> Fault {
    Fault::Unsupported(format!("twinfs cannot read this Delta table: {what}"))
}

/// A line of a commit or a row of a checkpoint. The protocol has readers pass over all other fields.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Action {
    add: Option<FileAction>,
    remove: Option<FileAction>,
    meta_data: Option<Metadata>,
    protocol: Option<Protocol>,
    pub sidecar: Option<Sidecar>,
}

impl Action {
    /// Whether a leaf of a checkpoint is needed. Most of its bytes are statistics, which are not.
    pub fn has_field(path: &[String]) -> bool {
        let [action, field, ..] = path else { return false };
        matches!(
            (action.as_str(), field.as_str()),
            ("add", "path" | "partitionValues" | "deletionVector")
                | ("metaData" | "protocol", _)
                | ("sidecar", "path")
        )
    }
}

type StringMap = BTreeMap<String, Option<String>>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FileAction {
    path: String,
    partition_values: Option<StringMap>,
    deletion_vector: Option<DeletionVector>,
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "camelCase")]
struct DeletionVector {
    storage_type: String,
    path_or_inline_dv: String,
    offset: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    format: FileFormat,
    /// Early writers left it out of a table's first commit.
    schema_string: Option<String>,
    partition_columns: Vec<String>,
    configuration: Option<StringMap>,
}

#[derive(Deserialize)]
struct FileFormat {
    provider: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Protocol {
    min_reader_version: u32,
    reader_features: Option<Vec<String>>,
}

#[derive(Deserialize)]
pub(super) struct Sidecar {
    pub path: String,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Inside(PathBuf),
    /// With the URI that the log has.
    Outside(String),
}

pub(super) struct Snapshot<'a> {
    table: &'a Location,
    table_paths: TablePaths,
    /// The partition values of each live file. A commit may add and remove one path in either order, with
    /// two deletion vectors, so the vector is part of the key.
    files: BTreeMap<(Place, Option<DeletionVector>), StringMap>,
    metadata: Option<Metadata>,
    protocol: Option<Protocol>,
}

impl<'a> Snapshot<'a> {
    pub fn new(table: &'a Location) -> Self {
        let table_paths = TablePaths::default();
        Self { table, table_paths, files: BTreeMap::new(), metadata: None, protocol: None }
    }

    /// What a checkpoint says was removed is already left out of it.
    pub fn apply_from_checkpoint(&mut self, action: Action) {
        self.apply(Action { remove: None, ..action });
    }

    pub fn apply(&mut self, action: Action) {
        if let Some(file) = action.remove {
            let place = self.place_of(file.path);
            self.files.remove(&(place, file.deletion_vector));
        }
        if let Some(file) = action.add {
            let place = self.place_of(file.path);
            self.files.insert((place, file.deletion_vector), file.partition_values.unwrap_or_default());
        }
        self.metadata = action.meta_data.or(self.metadata.take());
        self.protocol = action.protocol.or(self.protocol.take());
    }

    fn place_of(&mut self, text: String) -> Place {
        let table = self.table;
        let is_table = |folder: &Path, _: &Path| {
            folder == table.absolute()
                || matches!(
                    (table.root().join(folder).target_stamp(), table.target_stamp()),
                    (Ok(named), Ok(table)) if named.is_same_file(&table)
                )
        };
        let uri = Uri::parse(&text);
        let inside = if uri.is_remote { None } else { self.table_paths.inside(&uri.path, is_table) };
        inside.map_or(Place::Outside(text), Place::Inside)
    }

    pub fn into_table(self, changed_at: SystemTime) -> Result<LoggedTable> {
        self.protocol.ok_or_else(|| damaged("it has no protocol action"))?.check()?;
        let metadata = self.metadata.ok_or_else(|| damaged("it has no metaData action"))?;
        metadata.check()?;
        let columns = metadata.columns()?;
        let files = self.files.into_iter().map(|(key, values)| match key {
            (Place::Outside(uri), _) => Err(unsupported(format!(
                "its file {} is outside the table's folder",
                excerpt(uri.as_bytes())
            ))),
            (Place::Inside(path), Some(_)) => Err(unsupported(format!(
                "{} has a deletion vector; rewrite the table without them, as REORG TABLE ... APPLY (PURGE) does",
                shown(&path)
            ))),
            (Place::Inside(path), None) => {
                Ok(LoggedFile { path, partition_values: Some(partition_values(&columns, &values)) })
            }
        });
        let files = files.collect::<Result<_>>()?;
        Ok(LoggedTable { files, columns: Some(columns), changed_at })
    }
}

/// Delta tells no two names apart by their case.
fn is_same_name(one: &str, other: &str) -> bool {
    one == other || one.to_lowercase() == other.to_lowercase()
}

/// One for each partition column. The protocol makes an empty value null, whatever the type.
fn partition_values(columns: &[DeclaredColumn], values: &StringMap) -> Vec<(String, Option<String>)> {
    let pairs = columns.iter().filter(|column| column.is_partition).map(|column| {
        let value = values.iter().find(|(name, _)| is_same_name(name, &column.name));
        (column.name.clone(), value.and_then(|(_, value)| value.clone()).filter(|value| !value.is_empty()))
    });
    pairs.collect()
}

impl Protocol {
    fn check(&self) -> Result<()> {
        let version = self.min_reader_version;
        if version > NEWEST_READER_VERSION {
            return Err(unsupported(format!("it needs reader version {version}")));
        }
        match self.reader_features.iter().flatten().find(|name| !READER_FEATURES.contains(&name.as_str())) {
            Some(name) => {
                Err(unsupported(format!("it needs the reader feature {}", excerpt(name.as_bytes()))))
            }
            None => Ok(()),
        }
    }
}

impl Metadata {
    fn check(&self) -> Result<()> {
        let provider = &self.format.provider;
        if !provider.eq_ignore_ascii_case("parquet") {
            return Err(unsupported(format!("its files are in the format {}", excerpt(provider.as_bytes()))));
        }
        let mode = self.configuration.as_ref().and_then(|map| map.get("delta.columnMapping.mode")?.as_ref());
        match mode.filter(|mode| !mode.eq_ignore_ascii_case("none")) {
            Some(mode) => Err(unsupported(format!("it uses column mapping by {}", excerpt(mode.as_bytes())))),
            None => Ok(()),
        }
    }

    fn columns(&self) -> Result<Vec<DeclaredColumn>> {
        #[derive(Deserialize)]
        struct Schema {
            fields: Vec<SchemaField>,
        }
        #[derive(Deserialize)]
        struct SchemaField {
            name: String,
            /// A name, or an object for a nested type.
            r#type: serde_json::Value,
        }
        let text = self.schema_string.as_ref().ok_or_else(|| damaged("it has no schema"))?;
        let schema: Schema =
            serde_json::from_str(text).map_err(|cause| damaged(format!("schema: {cause}")))?;
        let is_in_schema = |name: &&String| schema.fields.iter().any(|field| is_same_name(&field.name, name));
        if let Some(name) = self.partition_columns.iter().find(|name| !is_in_schema(name)) {
            return Err(damaged(format!("the partition column {name} is not in its schema")));
        }
        let columns = schema.fields.into_iter().map(|field| DeclaredColumn {
            kind: field.r#type.as_str().and_then(column_type),
            is_partition: self.partition_columns.iter().any(|name| is_same_name(name, &field.name)),
            name: field.name,
        });
        Ok(columns.collect())
    }
}

fn column_type(name: &str) -> Option<ColumnType> {
    Some(match name {
        "boolean" => ColumnType::Bool,
        "byte" | "short" | "integer" | "long" => ColumnType::Int,
        "float" | "double" => ColumnType::Double,
        "date" => ColumnType::Date,
        "timestamp" => ColumnType::Instant,
        "timestamp_ntz" => ColumnType::Timestamp,
        "string" => ColumnType::Text,
        _ => {
            let (precision, scale) = name.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
            let (precision, scale) = (precision.trim().parse().ok()?, scale.trim().parse().ok()?);
            let is_valid = (1..=38).contains(&precision) && scale <= precision;
            return is_valid.then_some(ColumnType::Decimal { precision, scale });
        }
    })
}
