//! Rows into Arrow columns. The names and types are those of Python's `modelindex.schema`.

use std::sync::Arc;

use arrow_array::builder::{
    ArrayBuilder, BooleanBuilder, Int64Builder, ListBuilder, StringBuilder, TimestampMicrosecondBuilder, UInt64Builder,
};
use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMicrosecondType;
use arrow_array::{Array, ArrayRef, RecordBatch};

use super::ledger::{Record, Role, Stamp};
use crate::rows::model::{self, Model, Shape};

/// The tables that have rows, by name.
pub type Tables = Vec<(&'static str, RecordBatch)>;

/// A column's builder, and the value that it takes.
trait Column: Default + ArrayBuilder {
    type Value<'a>;

    fn push(&mut self, value: Option<Self::Value<'_>>);

    fn into_array(mut self) -> ArrayRef {
        self.finish()
    }
}

macro_rules! plain_columns {
    ($($builder:ty: $value:ty),*) => {$(
        impl Column for $builder {
            type Value<'a> = $value;

            #[inline]
            fn push(&mut self, value: Option<Self::Value<'_>>) {
                self.append_option(value);
            }
        }
    )*};
}

type Int = Int64Builder;
type Hash = UInt64Builder;
type Flag = BooleanBuilder;
type Str = StringBuilder;
type Time = TimestampMicrosecondBuilder;
type Dimensions = ListBuilder<Int64Builder>;

plain_columns!(Int: i64, Hash: u64, Flag: bool, Str: &'a str);

impl Column for Time {
    type Value<'a> = Stamp;

    fn push(&mut self, stamp: Option<Stamp>) {
        self.append_option(stamp.map(|stamp| stamp.modified.div_euclid(1000)));
    }

    fn into_array(mut self) -> ArrayRef {
        Arc::new(
            ArrayBuilder::finish(&mut self).as_primitive::<TimestampMicrosecondType>().clone().with_timezone("UTC"),
        )
    }
}

impl Column for Dimensions {
    type Value<'a> = &'a Shape;

    fn push(&mut self, shape: Option<&Shape>) {
        shape.into_iter().flatten().for_each(|&size| self.values().append_value(size));
        self.append(shape.is_some());
    }
}

/// A table's builder, with `push(row)` and `finish()`.
macro_rules! table {
    ($table:ident, |$row:tt: $kind:ty| { $($column:ident: $builder:ty = $value:expr,)* }) => {
        #[derive(Default)]
        pub(super) struct $table {
            $($column: $builder,)*
        }

        impl $table {
            pub fn push(&mut self, $row: $kind) {
                $(Column::push(&mut self.$column, $value.into());)*
            }

            fn finish(self) -> RecordBatch {
                let columns = [$((stringify!($column), self.$column.into_array(), true),)*];
                // A batch may wait long for its row group, and a builder has room for a thousand rows at the least.
                let columns = columns.map(|(name, mut array, nullable)| {
                    if array.len() < 1 << 12 {
                        array.shrink_to_fit();
                    }
                    (name, array, nullable)
                });
                RecordBatch::try_from_iter_with_nullable(columns).expect("each push fills every column")
            }
        }
    };
}

table!(Artifacts, |(entry, path, stamp, model): (i64, &str, Option<Stamp>, &Model)| {
    entry: Int = entry,
    path: Str = path,
    format: Str = model.format.as_deref(),
    framework: Str = model.framework.as_deref(),
    status: Str = model.status.name(),
    error: Str = model.error.as_deref(),
    size_bytes: Int = stamp.map(|stamp| stamp.size as i64),
    modified_at: Time = stamp,
    file_id: Str = stamp.map(|stamp| stamp.file_id()).as_deref(),
    format_version: Str = model.format_version.as_deref(),
    bytecode_version: Int = model.bytecode_version,
    producer_version: Str = model.producer_version.as_deref(),
    mobile_optimized: Flag = model.mobile_optimized,
    tensor_count: Int = model.tensor_count,
    parameter_count: Int = model.parameter_count,
    weight_bytes: Int = model.weight_bytes,
    weights_fingerprint: Str = model.weights_fingerprint.as_deref(),
    content_fingerprint: Str = model.content_fingerprint.as_deref(),
    sha256: Str = model.sha256.as_deref(),
});

table!(Members, |(entry, row): (i64, &model::Member)| {
    entry: Int = entry,
    name: Str = row.name.as_str(),
    size_bytes: Int = row.size_bytes as i64,
    compressed_bytes: Int = row.compressed_bytes as i64,
    crc32: Int = i64::from(row.crc32),
});

table!(Pickles, |(entry, row): (i64, &model::Pickle)| {
    entry: Int = entry,
    member: Str = row.member.as_deref(),
    protocol: Int = i64::from(row.protocol),
    size_bytes: Int = row.size_bytes as i64,
    root_type: Str = row.root_type.as_str(),
});

table!(Imports, |(entry, row): (i64, &model::Import)| {
    entry: Int = entry,
    member: Str = row.member.as_deref(),
    name: Str = row.name.as_str(),
});

table!(Tensors, |(entry, row): (i64, &model::Tensor)| {
    entry: Int = entry,
    name: Str = row.name.as_deref(),
    dtype: Str = row.dtype.as_deref(),
    shape: Dimensions = row.shape.as_ref(),
    numel: Int = row.numel,
    size_bytes: Int = row.size_bytes,
    storage: Str = row.storage.as_deref(),
    storage_offset: Int = row.storage_offset,
    storage_bytes: Int = row.storage_bytes,
    device: Str = row.device.as_deref(),
    optimizer_state: Flag = row.optimizer_state,
    fingerprint: Hash = row.fingerprint,
});

table!(Graphs, |(entry, row): (i64, &model::Graph)| {
    entry: Int = entry,
    name: Str = row.name.as_str(),
    kind: Str = row.kind.as_str(),
    node_count: Int = row.node_count,
});

table!(Operators, |(entry, row): (i64, &model::Operator)| {
    entry: Int = entry,
    graph: Str = row.graph.as_deref(),
    name: Str = row.name.as_str(),
    count: Int = row.count,
    delegate: Str = row.delegate.as_deref(),
    arguments: Int = row.arguments,
});

table!(Ports, |(entry, row): (i64, &model::Port)| {
    entry: Int = entry,
    graph: Str = row.graph.as_str(),
    direction: Str = row.direction.as_str(),
    position: Int = row.position,
    name: Str = row.name.as_deref(),
    dtype: Str = row.dtype.as_deref(),
    shape: Dimensions = row.shape.as_ref(),
});

table!(Delegates, |(entry, row): (i64, &model::Delegate)| {
    entry: Int = entry,
    graph: Str = row.graph.as_str(),
    backend: Str = row.backend.as_str(),
    calls: Int = row.calls,
});

table!(Metadata, |(entry, row): (i64, &model::Metadata)| {
    entry: Int = entry,
    key: Str = row.key.as_str(),
    value: Str = row.value.as_str(),
});

table!(Files, |record: &Record| {
    entry: Int = record.row,
    path: Str = record.path.as_str(),
    size_bytes: Int = record.stamp.map(|stamp| stamp.size as i64),
    modified_at: Time = record.stamp,
    role: Str = role_name(record),
    artifact: Str = record.owner.as_deref(),
    note: Str = record.note.as_deref(),
    unread: Flag = record.unread,
});

pub(super) struct Change<'a> {
    pub crawl_id: i64,
    pub path: &'a str,
    pub change: &'static str,
    pub entry: Option<i64>,
    pub previous_entry: Option<i64>,
}

table!(Changes, |row: &Change| {
    crawl_id: Int = row.crawl_id,
    path: Str = row.path,
    change: Str = row.change,
    entry: Int = row.entry,
    previous_entry: Int = row.previous_entry,
});

table!(Retired, |(entry, crawl_id): &(i64, i64)| {
    entry: Int = *entry,
    crawl_id: Int = *crawl_id,
});

/// Several tables' builders, each under its table's name.
macro_rules! tables {
    ($group:ident { $($name:ident: $table:ty),* $(,)? }) => {
        #[derive(Default)]
        pub(super) struct $group {
            $(pub $name: $table,)*
        }

        impl $group {
            pub fn finish(self) -> Tables {
                [$((stringify!($name), self.$name.finish()),)*].into_iter().filter(|(_, rows)| rows.num_rows() > 0).collect()
            }
        }
    };
}

tables!(CrawlRows { files: Files, changes: Changes, retired: Retired });

tables!(ModelRows {
    artifacts: Artifacts,
    members: Members,
    pickles: Pickles,
    imports: Imports,
    tensors: Tensors,
    graphs: Graphs,
    operators: Operators,
    ports: Ports,
    delegates: Delegates,
    metadata: Metadata,
});

impl ModelRows {
    pub fn push(&mut self, entry: i64, path: &str, stamp: Option<Stamp>, model: &Model) {
        macro_rules! push_details {
            ($($table:ident),*) => { $(model.$table.iter().for_each(|row| self.$table.push((entry, row)));)* };
        }
        self.artifacts.push((entry, path, stamp, model));
        push_details!(members, pickles, imports, tensors, graphs, operators, ports, delegates, metadata);
    }
}

fn role_name(record: &Record) -> &'static str {
    match record.role {
        _ if record.owner.is_some() => "companion",
        Role::Artifact => "artifact",
        Role::Archive => "archive",
        Role::Other => "other",
        Role::Skipped => "skipped",
    }
}
