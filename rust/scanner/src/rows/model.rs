//! The facts of one model. `build.rs` makes the structs from Python's `modelindex.schema`, which documents them.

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
}

/// A hash as the tables spell it.
pub fn hex(hash: u64) -> Text {
    compact_str::format_compact!("{hash:016x}")
}
