//! The facts of one model. The names are those of the tables, and of the structs in Python's `modelindex.schema`.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::Error;
use crate::text::Text;

pub type Shape = SmallVec<[i64; 4]>;

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    #[default]
    Ok,
    Damaged,
    Unreadable,
    Refused,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Damaged => "damaged",
            Self::Unreadable => "unreadable",
            Self::Refused => "refused",
        }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Model {
    pub format: Option<Text>,
    pub framework: Option<Text>,
    pub status: Status,
    pub error: Option<String>,
    pub format_version: Option<Text>,
    pub bytecode_version: Option<i64>,
    pub producer_version: Option<Text>,
    pub mobile_optimized: Option<bool>,
    pub tensor_count: Option<i64>,
    pub parameter_count: Option<i64>,
    pub weight_bytes: Option<i64>,
    pub weights_fingerprint: Option<Text>,
    pub content_fingerprint: Option<Text>,
    pub sha256: Option<Text>,

    pub members: Vec<Member>,
    pub pickles: Vec<Pickle>,
    pub imports: Vec<Import>,
    pub tensors: Vec<Tensor>,
    pub graphs: Vec<Graph>,
    pub operators: Vec<Operator>,
    pub ports: Vec<Port>,
    pub delegates: Vec<Delegate>,
    pub metadata: Vec<Metadata>,

    /// How many objects the model's pickles have built so far.
    #[serde(skip)]
    pub(crate) objects: usize,
}

impl Model {
    pub fn new(format: &str, framework: &str) -> Self {
        Self { format: Some(format.into()), framework: Some(framework.into()), ..Self::default() }
    }

    /// Give the model its status. The facts found so far stay.
    pub fn failed(mut self, error: Error) -> Self {
        let (status, cause) = match error {
            Error::Damaged(cause) => (Status::Damaged, cause),
            Error::Unreadable(cause) => (Status::Unreadable, cause),
            Error::Refused(cause) => (Status::Refused, cause),
        };
        (self.status, self.error) = (status, Some(cause));
        self
    }

    pub fn note(&mut self, key: &str, value: &str) {
        self.metadata.push(Metadata { key: key.into(), value: value.into() });
    }
}

#[derive(Debug, Hash, Serialize, Deserialize)]
pub struct Member {
    pub name: Text,
    pub size_bytes: u64,
    pub compressed_bytes: u64,
    pub crc32: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Pickle {
    pub member: Option<Text>,
    pub protocol: u8,
    pub size_bytes: u64,
    pub root_type: Text,
}

#[derive(Debug, Hash, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Import {
    pub member: Option<Text>,
    pub name: Text,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Tensor {
    pub name: Option<Text>,
    pub dtype: Option<Text>,
    pub shape: Option<Shape>,
    pub numel: Option<i64>,
    pub size_bytes: Option<i64>,
    pub storage: Option<Text>,
    pub storage_offset: Option<i64>,
    pub storage_bytes: Option<i64>,
    pub device: Option<Text>,
    pub optimizer_state: bool,
    pub fingerprint: Option<u64>,
    /// How many of a sparse tensor's elements are stored.
    #[serde(skip)]
    pub(crate) sparse_values: Option<i64>,
}

#[derive(Debug, Hash, Serialize, Deserialize)]
pub struct Graph {
    pub name: Text,
    pub kind: Text,
    pub node_count: Option<i64>,
}

#[derive(Debug, Hash, Serialize, Deserialize)]
pub struct Operator {
    pub graph: Option<Text>,
    pub name: Text,
    pub count: i64,
    pub delegate: Option<Text>,
    pub arguments: Option<i64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Port {
    pub graph: Text,
    pub direction: Text,
    pub position: i64,
    pub name: Option<Text>,
    pub dtype: Option<Text>,
    pub shape: Option<Shape>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Delegate {
    pub graph: Text,
    pub backend: Text,
    pub calls: i64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Metadata {
    pub key: Text,
    pub value: Text,
}

/// A hash as the tables spell it.
pub fn hex(hash: u64) -> Text {
    compact_str::format_compact!("{hash:016x}")
}
