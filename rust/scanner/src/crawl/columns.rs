//! Rows into Arrow columns. `build.rs` makes a model's tables from Python's `modelindex.schema`.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use arrow_array::builder::{
    ArrayBuilder, BooleanBuilder, Float64Builder, Int32Builder, Int64Builder, ListBuilder, MapBuilder, StringBuilder,
    TimestampMicrosecondBuilder, UInt64Builder,
};
use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMicrosecondType;
use arrow_array::{Array, ArrayRef, DictionaryArray, RecordBatch, StringArray, new_null_array};
use nix::unistd::User;

use super::ledger::{Record, Role, Stamp};
use crate::io::source::lock;
use crate::rows::model::{self, Model};
use crate::text::Text;

/// The tables that have rows, by name.
pub type Tables = Vec<(&'static str, RecordBatch)>;

/// A column's builder, and the value that it takes.
trait Column: Default {
    type Value<'a>;

    fn push(&mut self, value: Option<Self::Value<'_>>);

    fn into_array(self) -> ArrayRef;
}

macro_rules! columns {
    ($($builder:ty: $value:ty = |$column:ident, $given:ident| $push:expr;)*) => {$(
        impl Column for $builder {
            type Value<'a> = $value;

            #[inline(always)]
            fn push(&mut self, value: Option<Self::Value<'_>>) {
                let ($column, Some($given)) = (&mut *self, value) else { return self.append_null() };
                $push;
            }

            fn into_array(mut self) -> ArrayRef {
                ArrayBuilder::finish(&mut self)
            }
        }
    )*};
}

type Int = Int64Builder;
type Real = Float64Builder;
type Hash = UInt64Builder;
type Flag = BooleanBuilder;
type Str = StringBuilder;
type Time = TimestampMicrosecondBuilder;
type Texts = ListBuilder<StringBuilder>;
type Dimensions = ListBuilder<Int64Builder>;

columns! {
    Int: i64 = |column, value| column.append_value(value);
    Real: f64 = |column, value| column.append_value(value);
    Hash: u64 = |column, value| column.append_value(value);
    Flag: bool = |column, value| column.append_value(value);
    Str: &'a str = |column, value| column.append_value(value);
    Texts: &'a [Text] = |column, texts| column.append_value(texts.iter().map(Some));
    Dimensions: &'a [i64] = |column, shape| column.append_value(shape.iter().copied().map(Some));
}

/// Text that mostly repeats the row before. Each run is one value of a dictionary, which spares copying and hashing it.
#[derive(Default)]
struct Word {
    keys: Int32Builder,
    runs: Vec<Text>,
}

impl Column for Word {
    type Value<'a> = &'a str;

    #[inline(always)]
    fn push(&mut self, word: Option<&str>) {
        let Some(word) = word else { return self.keys.append_null() };
        if self.runs.last().is_none_or(|last| last != word) {
            self.runs.push(word.into());
        }
        self.keys.append_value(self.runs.len() as i32 - 1);
    }

    fn into_array(mut self) -> ArrayRef {
        Arc::new(DictionaryArray::new(self.keys.finish(), Arc::new(StringArray::from_iter_values(self.runs))))
    }
}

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

struct Pairs(MapBuilder<Str, Str>);

impl Default for Pairs {
    fn default() -> Self {
        Self(MapBuilder::new(None, Str::new(), Str::new()))
    }
}

impl Column for Pairs {
    type Value<'a> = &'a [(Text, Text)];

    fn push(&mut self, pairs: Option<&[(Text, Text)]>) {
        for (key, value) in pairs.unwrap_or_default() {
            self.0.keys().append_value(key);
            self.0.values().append_value(value);
        }
        self.0.append(pairs.is_some_and(|pairs| !pairs.is_empty())).expect("each key has its value");
    }

    fn into_array(mut self) -> ArrayRef {
        Arc::new(self.0.finish())
    }
}

/// A column has no builder until its first value, since most of a fleet's columns are NULL throughout.
#[derive(Default)]
struct Lazy<C> {
    builder: Option<C>,
    nulls: usize,
}

impl<C: Column> Lazy<C> {
    #[inline(always)]
    fn push(&mut self, value: Option<C::Value<'_>>) {
        match (&mut self.builder, value) {
            (Some(builder), value) => builder.push(value),
            (None, None) => self.nulls += 1,
            (None, Some(first)) => self.start(first),
        }
    }

    #[cold]
    fn start(&mut self, first: C::Value<'_>) {
        let builder = self.builder.insert(C::default());
        (0..self.nulls).for_each(|_| builder.push(None));
        builder.push(Some(first));
    }

    fn into_array(self) -> ArrayRef {
        match self.builder {
            Some(builder) => builder.into_array(),
            None => new_null_array(C::default().into_array().data_type(), self.nulls),
        }
    }
}

/// A table's builder, with `push(row)` and `finish()`.
macro_rules! table {
    ($table:ident, |$row:tt: $kind:ty| { $($column:ident: $builder:ty = $value:expr,)* }) => {
        #[derive(Default)]
        pub(super) struct $table {
            $($column: Lazy<$builder>,)*
        }

        impl $table {
            #[allow(clippy::map_clone, clippy::option_as_ref_deref, reason = "build.rs writes one form for all types")]
            pub fn push(&mut self, $row: $kind) {
                $(self.$column.push($value.into());)*
            }

            pub fn finish(self) -> RecordBatch {
                let columns = [$((stringify!($column), self.$column.into_array(), true),)*];
                // A batch may wait long for its row group, and its builders may have had room for far more.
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
    role: Word = role_name(record),
    artifact: Str = record.owner.as_deref(),
    note: Str = record.note.as_deref().map(|note| crate::secrets::mask_text(note.into())).as_deref(),
    unread: Flag = record.unread,
    error_kind: Str = record.error_kind.as_deref(),
    link_target: Str = record.link_target.as_deref(),
    file_id: Str = record.stamp.map(|stamp| stamp.file_id()).as_deref(),
    owner: Word = record.stamp.and_then(|stamp| stamp.user).map(user_name).as_deref(),
    settings: Pairs = record.settings.as_slice(),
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
    change: Word = row.change,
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

/// A lookup may go to a directory server, so each is made once. An id that has no name stands for itself.
fn user_name(id: u32) -> Text {
    static NAMES: Mutex<BTreeMap<u32, Text>> = Mutex::new(BTreeMap::new());
    let look_up = || User::from_uid(id.into()).ok().flatten().map_or(id.to_string(), |user| user.name).into();
    lock(&NAMES).entry(id).or_insert_with(look_up).clone()
}
