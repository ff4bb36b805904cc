//! Rows into Arrow columns. `build.rs` makes a model's tables from Python's `modelindex.schema`.

use std::sync::Arc;

use arrow_array::builder::{
    ArrayBuilder, BooleanBuilder, Int64Builder, ListBuilder, StringBuilder, TimestampMicrosecondBuilder, UInt64Builder,
};
use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMicrosecondType;
use arrow_array::{Array, ArrayRef, RecordBatch};

use super::ledger::{Record, Role, Stamp};
use crate::rows::model::{self, Model};
use crate::text::Text;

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
type Texts = ListBuilder<StringBuilder>;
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
    type Value<'a> = &'a [i64];

    fn push(&mut self, shape: Option<&[i64]>) {
        shape.into_iter().flatten().for_each(|&size| self.values().append_value(size));
        self.append(shape.is_some());
    }
}

impl Column for Texts {
    type Value<'a> = &'a [Text];

    fn push(&mut self, texts: Option<&[Text]>) {
        self.append_option(texts.map(|texts| texts.iter().map(Some)));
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
            #[allow(clippy::map_clone, clippy::option_as_ref_deref, reason = "build.rs writes one form for all types")]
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

table!(Files, |record: &Record| {
    entry: Int = record.row,
    path: Str = record.path.as_str(),
    size_bytes: Int = record.stamp.map(|stamp| stamp.size as i64),
    modified_at: Time = record.stamp,
    role: Str = role_name(record),
    artifact: Str = record.owner.as_deref(),
    note: Str = record.note.as_deref().map(|note| crate::secrets::mask_text(note.into())).as_deref(),
    unread: Flag = record.unread,
    error_kind: Str = record.error_kind.as_deref(),
    link_target: Str = record.link_target.as_deref(),
    file_id: Str = record.stamp.map(|stamp| stamp.file_id()).as_deref(),
});

pub(super) struct Change<'a> {
    pub crawl_id: i64,
    pub path: &'a str,
    pub change: &'static str,
    pub entry: Option<i64>,
    pub previous_entry: Option<i64>,
    pub moved_from: Option<&'a str>,
}

table!(Changes, |row: &Change| {
    crawl_id: Int = row.crawl_id,
    path: Str = row.path,
    change: Str = row.change,
    moved_from: Str = row.moved_from,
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

include!(concat!(env!("OUT_DIR"), "/columns.rs"));

fn role_name(record: &Record) -> &'static str {
    match record.role {
        _ if record.owner.is_some() => "companion",
        Role::Artifact => "artifact",
        Role::Archive => "archive",
        Role::Other => "other",
        Role::Skipped => "skipped",
    }
}
