//! The one schema of a folder's table. What each part contributes is cached by that part's own version.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use super::evidence::evidence_of;
use super::part_list::{Part, PartList, Table};
use super::partition::Partitions;
use super::resources::{Keep, Resources};
use super::source::{Pass, Source};
use super::source_file::SourceFile;
use crate::digest::Digest;
use crate::error::{Fault, Result, printable, shown};
use crate::format::{DEFAULT_TWINS, Packing};
use crate::infer::{FileEvidence, SharedSchema};
use crate::model::{Conflict, Constant, Extent, Field, FieldKind, LeafType, Repetition, unify};
use crate::pipeline::{self, Conversion, Measure, Unobserved};
use crate::pool::{JobQueue, LIGHT, guarded};
use crate::settings::{Binary, ColumnType, Settings};
use crate::text::type_name;

/// Parts of up to this many bytes are read so fast that the usual few run out whenever the oldest waits for a processor.
const SMALL_PART: u64 = 1 << 20;
const SMALL_PARTS_AT_ONCE: usize = 32;

pub(super) struct FolderSchema {
    pub fields: Arc<[Field]>,
    /// What the parts that are typed as one file have to share.
    shared: Arc<SharedSchema>,
    /// Its key, if they all have the same settings for types.
    common_key: Option<Digest>,
    partitions: Partitions,
    /// The place in `fields` of each partition key.
    places: Vec<usize>,
}

/// What a part says of its columns.
enum PartColumns {
    Typed(Arc<Vec<Field>>),
    Evidence(Arc<FileEvidence>),
}

/// Runs `read` on the parts, several at once, and hands each result to `take` in order. A fault names its part.
pub(super) async fn for_each_part<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
    parts: &[Part],
    queue: &JobQueue,
    read: impl Fn(&Part) -> F + Sync,
    take: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let tasks = parts.iter().map(|part| {
        let (reading, source) = (read(part), part.source.clone());
        queue.spawn(LIGHT, async move {
            // A part that has changed since it was listed may well differ from what the others were told.
            let blame =
                |fault: Fault| if source.is_as_listed() { fault } else { Fault::Changed }.at(&source.path());
            guarded(reading).await.map_err(blame)
        })
    });
    let are_small = parts.iter().all(|part| part.source.most_bytes() <= SMALL_PART);
    let window = if are_small { queue.window().max(SMALL_PARTS_AT_ONCE) } else { queue.window() };
    JobQueue::in_order_within(window, tasks, take).await
}

impl FolderSchema {
    /// `folder` is the table's, with its settings.
    pub async fn of(
        table: &Table,
        folder: &SourceFile,
        resources: &Arc<Resources>,
        queue: &JobQueue,
    ) -> Result<Self> {
        let list = &table.list;
        let partitions = Partitions::of(list, &folder.settings)?;
        let (schemas, shared) = read_schemas(&list.parts, false, resources, queue).await?;
        let merger =
            Merger { list, partitions: &partitions, folder: folder.location.path(), whole: &schemas };
        let mut fields = match merger.merge(&schemas) {
            Ok(fields) => fields,
            // A column with no value in one part has whatever type its writer gives to nulls.
            Err(_) => {
                let mut fields = merger.merge(&read_schemas(&list.parts, true, resources, queue).await?.0)?;
                put_in_order_of_appearance(&mut fields, &schemas);
                fields
            }
        };
        put_in_declared_order(&mut fields, list);
        let place_of = |name: &str| {
            let exact = fields.iter().position(|field| field.name == name);
            exact.or_else(|| fields.iter().position(|field| field.name.to_lowercase() == name.to_lowercase()))
        };
        let places = partitions.columns.iter().filter_map(|column| place_of(&column.name)).collect();
        let typed_together = list.parts.iter().filter(|part| part.source.kind.shared_typing().is_some());
        let mut typings = typed_together.map(|part| {
            let Settings { types, all_text, decimal, date_order, .. } = &*part.source.settings;
            (types, all_text, decimal, date_order)
        });
        let first = typings.next();
        let common_key = typings.all(|typing| Some(typing) == first).then(|| shared.key());
        Ok(Self { fields: fields.into(), shared: Arc::new(shared), common_key, partitions, places })
    }

    /// What `part` is typed with, if anything, and a key that changes only when its rows can.
    pub fn shared_with(&self, part: &Part) -> Option<(Arc<SharedSchema>, Digest)> {
        part.source.kind.shared_typing()?;
        let key = self.common_key.unwrap_or_else(|| self.shared.key_for_part(&part.source.settings));
        Some((self.shared.clone(), key))
    }

    pub fn constants(&self, part: &Part) -> Result<Vec<Constant>> {
        let columns = self.partitions.columns.iter().zip(&self.places);
        columns
            .filter_map(|(column, &place)| {
                self.partitions.constant(column, place, &part.partition_values).transpose()
            })
            .collect()
    }

    pub fn is_partition_key(&self, column: usize) -> bool {
        self.places.contains(&column)
    }
}

/// Each part's schema, and what the parts that are typed together share. With `only_filled`, the fields that
/// have no value are left out.
async fn read_schemas(
    parts: &[Part],
    only_filled: bool,
    resources: &Arc<Resources>,
    queue: &JobQueue,
) -> Result<(Vec<Arc<Vec<Field>>>, SharedSchema)> {
    let read = |part: &Part| {
        let (source, resources, queue) = (part.source.clone(), resources.clone(), queue.clone());
        async move {
            if source.kind.shared_typing().is_some() {
                return Ok(PartColumns::Evidence(evidence_of(&source, &resources, &queue).await?.output));
            }
            // The survey of a text part also measures, which for a twin of text costs only lengths.
            let [_, text] = DEFAULT_TWINS;
            let pass = SchemaPass { queue: &queue, only_filled };
            Ok(PartColumns::Typed(Source::read(&source, text, &pass, &resources, &queue).await?.output))
        }
    };
    let (mut shared, mut schemas) = (SharedSchema::of_parts(), Vec::<Arc<Vec<Field>>>::new());
    let take = |columns| {
        let fields = match columns {
            PartColumns::Typed(fields) => fields,
            PartColumns::Evidence(evidence) => {
                shared.add(&evidence, &parts[schemas.len()].source.settings);
                // Their types are known only at the end.
                Arc::new(evidence.columns.iter().map(|(name, ..)| optional(name, ColumnType::Text)).collect())
            }
        };
        // Most parts have the schema of the one before, and need no copy of their own.
        schemas.push(schemas.last().filter(|last| **last == fields).cloned().unwrap_or(fields));
        Ok(())
    };
    for_each_part(parts, queue, read, take).await?;
    let mut typed = HashMap::new();
    let typed_together =
        parts.iter().zip(&mut schemas).filter(|(part, _)| part.source.kind.shared_typing().is_some());
    for (_, schema) in typed_together {
        let names: Vec<String> = schema.iter().map(|field| field.name.clone()).collect();
        let with_types = typed.entry(names).or_insert_with_key(|names| {
            let columns = names.iter().filter_map(|name| shared.column(name));
            let columns = columns.filter(|column| !only_filled || column.evidence.values() > 0);
            Arc::new(columns.map(|column| optional(&column.name, column.reading.kind)).collect())
        });
        *schema = Arc::clone(with_types);
    }
    Ok((schemas, shared))
}

fn optional(name: &str, kind: ColumnType) -> Field {
    Field::new(name, Repetition::Optional, FieldKind::Leaf(LeafType::of(kind)))
}

struct Merger<'a> {
    list: &'a PartList,
    partitions: &'a Partitions,
    folder: &'a Path,
    /// Each part's schema, with its empty fields.
    whole: &'a [Arc<Vec<Field>>],
}

impl Merger<'_> {
    /// The types are those of `deciding`, which has a schema for each part.
    fn merge(&self, deciding: &[Arc<Vec<Field>>]) -> Result<Vec<Field>> {
        let mut fields = deciding.first().map(|first| first.to_vec()).unwrap_or_default();
        for (at, schema) in deciding.iter().enumerate() {
            unify(&mut fields, schema).map_err(|conflict| self.conflict(deciding, at, &conflict))?;
        }
        // Some writers keep a partition's key in its files too.
        let lacks =
            |schema: &[Field], name: &str| schema.iter().all(|field| !field.name.eq_ignore_ascii_case(name));
        for key in &self.partitions.columns {
            if self.whole.is_empty() || self.whole.iter().any(|schema| lacks(schema, &key.name)) {
                let with_key =
                    fields.iter().filter(|field| !field.name.eq_ignore_ascii_case(&key.name)).cloned();
                let with_key: Vec<Field> = with_key.chain([key.field()]).collect();
                unify(&mut fields, &with_key).map_err(|conflict| Fault::Value {
                    column: key.name.clone(),
                    problem: format!(
                        "is {} in some parts, but {} as the key of their partitions",
                        type_name(&conflict.known, Binary::Hex),
                        type_name(&conflict.added, Binary::Hex)
                    ),
                })?;
            }
        }
        for schema in self.whole {
            // What conflicts now has no values.
            let _ = unify(&mut fields, schema);
        }
        Ok(fields)
    }

    fn conflict(&self, schemas: &[Arc<Vec<Field>>], later: usize, conflict: &Conflict) -> Fault {
        let mut with_later =
            (0..later).filter_map(|at| Some((at, unify(&mut schemas[at].to_vec(), &schemas[later]).err()?)));
        let found = with_later.next();
        let (earlier, conflict) = found.as_ref().map_or((0, conflict), |(at, conflict)| (*at, conflict));
        let name = |at: usize| shown(self.list.parts[at].path_from(self.folder));
        Fault::Value {
            column: conflict.path.join("."),
            problem: printable(&format!(
                "is {} in {} but {} in {}, and no type holds both; mend one of them, or choose among them with parts",
                type_name(&conflict.known, Binary::Hex),
                name(earlier),
                type_name(&conflict.added, Binary::Hex),
                name(later)
            )),
        }
    }
}

/// A column stands where a part first has it, even if it has no value there.
fn put_in_order_of_appearance(fields: &mut [Field], schemas: &[Arc<Vec<Field>>]) {
    let mut places: HashMap<&str, usize> = HashMap::new();
    for field in schemas.iter().flat_map(|schema| schema.iter()) {
        let next = places.len();
        places.entry(&field.name).or_insert(next);
    }
    fields.sort_by_key(|field| places.get(field.name.as_str()).copied().unwrap_or(usize::MAX));
}

/// A log may name columns that no part has yet, and it says where the partitions' keys stand.
fn put_in_declared_order(fields: &mut Vec<Field>, list: &PartList) {
    let Some(declared) = &list.declared else { return };
    let mut ordered = Vec::new();
    for column in declared {
        ordered.push(match fields.iter().position(|field| field.name.eq_ignore_ascii_case(&column.name)) {
            Some(at) => fields.remove(at),
            None => optional(&column.name, column.kind.unwrap_or(ColumnType::Text)),
        });
    }
    fields.splice(0..0, ordered);
}

struct SchemaPass<'a> {
    queue: &'a JobQueue,
    only_filled: bool,
}

impl Pass for SchemaPass<'_> {
    type Output = Vec<Field>;

    fn key(&self, source: &SourceFile) -> Digest {
        Digest::of(&("schema", source.key(), self.only_filled))
    }

    fn keep(&self, source: &SourceFile) -> Keep {
        let reads_only_footer =
            source.kind.text_reader().is_none() && source.kind.packing == Packing::Plain && !self.only_filled;
        if reads_only_footer { Keep::InMemory } else { Keep::after_pass_over(source.most_bytes()) }
    }

    async fn run(
        &self,
        source: &SourceFile,
        conversion: &Conversion,
        is_growing: bool,
    ) -> Result<(Vec<Field>, Vec<Extent>)> {
        let (queue, observer) = (self.queue.clone(), Arc::new(Unobserved));
        let measure = Measure { queue, observer, salt: self.key(source), shared_schema: None, is_growing };
        pipeline::schema_of(conversion, &measure, self.only_filled).await
    }
}
