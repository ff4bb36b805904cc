//! What `torch.save` wrote before 1.6: five pickles, then each storage as an element count and its bytes.
//!
//! A plain pickle of a tensor embeds one.

use foldhash::HashMap;

use crate::error::{damaged, truncated};
use crate::pickle::tensor::Storage;
use crate::pickle::{Known, Pickle, Value};
use crate::{Result, Source};

pub const STREAMS: [&str; 5] = ["magic", "protocol", "sys_info", "data", "storage_keys"];
const COUNT_BYTES: u64 = 8;

pub struct Legacy {
    /// Up to the first that is broken.
    pub pickles: Vec<Pickle>,
    data: Source,
}

impl Legacy {
    pub fn new(source: &Source) -> Self {
        let mut legacy = Self { pickles: Vec::new(), data: source.clone() };
        while legacy.pickles.len() < STREAMS.len() {
            let pickle = Pickle::read(&legacy.data);
            let rest = pickle.root().and_then(|_| legacy.data.skip(pickle.size));
            legacy.pickles.push(pickle);
            let Ok(rest) = rest else { break };
            legacy.data = rest;
        }
        legacy
    }

    /// The stream that a call of `torch.storage._load_from_bytes` is given.
    pub fn embedded_in(pickle: &Pickle, call: Value) -> Option<Self> {
        Some(Self::new(&pickle.content(*pickle.call(call, Known::EmbeddedStorage)?.first()?)?))
    }

    /// The pickle of the saved object, and that of the storages' keys.
    pub fn content(&self) -> Result<(&Pickle, &Pickle)> {
        for (name, pickle) in STREAMS.iter().zip(&self.pickles) {
            pickle.root().map_err(|error| error.within(name))?;
        }
        Ok((&self.pickles[3], &self.pickles[4]))
    }

    /// Each storage with its bytes. Their places follow from the pickles, so none is read.
    pub fn storages(&self) -> Result<Vec<(Storage, Source)>> {
        let (object, keys) = self.content()?;
        let declared = object.persistent_ids().iter().filter_map(|&id| object.storage(id));
        let mut declared: HashMap<_, _> = declared.map(|storage| (storage.key.clone(), storage)).collect();
        let (mut storages, mut offset) = (Vec::new(), 0);
        for &key in keys.items(keys.root()?) {
            let storage = keys.label(key).and_then(|key| declared.remove(&key));
            let storage = storage.ok_or_else(|| damaged!("it stores a storage that its pickle does not name"))?;
            let bytes = (self.data.slice(offset + COUNT_BYTES, storage.size_bytes()))
                .map_err(|_| truncated!("the file is truncated within storage {}", storage.key))?;
            offset += COUNT_BYTES + bytes.size();
            storages.push((storage, bytes));
        }
        match declared.keys().min() {
            Some(key) => Err(damaged!("storage {key} is missing")),
            None => Ok(storages),
        }
    }
}
