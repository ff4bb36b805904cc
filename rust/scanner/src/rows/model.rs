//! The facts of one model. `build.rs` makes the structs from Python's `modelindex.schema`, which documents them.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::Error;
pub use crate::error::Status;
use crate::text::Text;

pub type Shape = SmallVec<[i64; 4]>;

include!(concat!(env!("OUT_DIR"), "/rows.rs"));

impl Model {
    /// Give the model its status. The facts found so far stay.
    pub fn failed(mut self, error: Error) -> Self {
        (self.status, self.error_kind) = (error.status(), Some(error.kind().into()));
        self.error = Some(error.to_string());
        self
    }

    pub fn note(&mut self, key: &str, value: &str) {
        self.metadata.push(Metadata { key: key.into(), value: value.into() });
    }

    // These three fill the columns that `modelindex.schema` declares with the functions of the same names.
    fn noted<T: FromStr>(&self, key: &str) -> Option<T> {
        self.noted_after(key, "")
    }

    fn noted_after<T: FromStr>(&self, key: &str, prefix: &str) -> Option<T> {
        self.values(key).filter_map(|value| value.strip_prefix(prefix)).min()?.parse().ok()
    }

    fn noted_all(&self, key: &str) -> Option<Vec<Text>> {
        let mut values: Vec<_> = self.values(key).cloned().collect();
        values.sort_unstable();
        (!values.is_empty()).then_some(values)
    }

    fn values(&self, key: &str) -> impl Iterator<Item = &Text> {
        self.metadata.iter().filter(move |row| row.key == key).map(|row| &row.value)
    }
}

/// A hash as the tables spell it.
pub fn hex(hash: u64) -> Text {
    compact_str::format_compact!("{hash:016x}")
}
