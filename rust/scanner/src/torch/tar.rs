//! The earliest `torch.save`: a tar of `sys_info`, `pickle`, `tensors` and `storages`.

use foldhash::HashMap;

use crate::error::damaged;
use crate::formats::TORCH_LEGACY;
use crate::pickle::weights::{self, Weights};
use crate::pickle::{Known, Pickle, Value};
use crate::rows::dtype;
use crate::rows::model::{Shape, Tensor};
use crate::text::Text;
use crate::{Error, Model, Result, Source, limits};

const MEMBERS: [&str; 4] = ["sys_info", "pickle", "tensors", "storages"];

pub fn is_checkpoint(source: &Source) -> bool {
    let mut archive = tar::Archive::new(source.reader());
    let Ok(entries) = archive.entries_with_seek() else { return false };
    let names: Vec<_> = entries.take(2).map_while(|entry| member_name(&entry.ok()?)).collect();
    names.len() == 2
}

pub fn members(source: &Source) -> Result<HashMap<&'static str, Source>> {
    let explain = |error| Error::from_reader(error, "the tar");
    let mut archive = tar::Archive::new(source.reader());
    let mut members = HashMap::default();
    for entry in archive.entries_with_seek().map_err(explain)?.take(MEMBERS.len()) {
        let entry = entry.map_err(explain)?;
        if let Some(name) = member_name(&entry) {
            members.insert(
                name,
                source.slice(entry.raw_file_position(), entry.size()).map_err(|error| error.within(name))?,
            );
        }
    }
    match MEMBERS.iter().find(|name| !members.contains_key(*name)) {
        Some(name) => Err(damaged!("the tar has no member {name}")),
        None => Ok(members),
    }
}

pub fn read(source: &Source, model: &mut Model) -> Result<()> {
    *model = TORCH_LEGACY.model();
    model.note("layout", "tar");
    let members = members(source)?;
    let table = |name| Table { name, rest: members[name].clone() };
    let (info, object) = (Pickle::read(&members["sys_info"]), Pickle::read(&members["pickle"]));
    info.report(Some("sys_info"), model);
    object.report(Some("pickle"), model);
    model.format_version = info.get(info.root()?, "protocol_version").and_then(|version| info.label(version));

    let storages = table("storages").storages(model).map_err(|error| error.within("storages"))?;
    let tensors = table("tensors").tensors(model).map_err(|error| error.within("tensors"))?;
    Weights::inline(&object, model)?.list_with(object.root()?, "", model, |name, id, model| {
        let Some((storage, shape, offset)) = object.label(id).and_then(|key| tensors.get(&key)) else { return Ok(()) };
        let stored = storages.get(storage);
        let row = Tensor {
            name: Some(name.into()),
            dtype: stored.map(|stored| stored.dtype.into()),
            shape: Some(shape.clone()),
            storage: Some(storage.clone()),
            storage_offset: Some(*offset),
            storage_bytes: stored.map(|stored| stored.size),
            device: stored.and_then(|stored| stored.device.clone()),
            ..Tensor::default()
        };
        weights::new_row(model).map(|new| *new = row)
    })
}

fn member_name<R: std::io::Read>(entry: &tar::Entry<R>) -> Option<&'static str> {
    MEMBERS.into_iter().find(|name| name.as_bytes() == entry.path_bytes().as_ref())
}

struct Stored {
    dtype: &'static str,
    device: Option<Text>,
    size: i64,
}

/// A pickled count, then for each row a pickled tuple and binary fields.
struct Table {
    name: &'static str,
    rest: Source,
}

impl Table {
    /// Rows of `(key, device, class)`, an element count and the data.
    fn storages(mut self, model: &mut Model) -> Result<HashMap<Text, Stored>> {
        let mut storages = HashMap::default();
        for _ in 0..self.count(model)? {
            let (row, [key, device, class]) = self.row(model)?;
            let (Some(key), Known::Storage(dtype)) = (row.label(key), row.known(class)) else {
                return Err(malformed());
            };
            let size = self.numbers(1)?[0].saturating_mul(dtype::item_size(dtype).unwrap_or(1) as i64);
            model.places.storages.push((key.clone(), self.rest.position()));
            self.rest = self.rest.skip(size as u64)?;
            storages.insert(key, Stored { dtype, device: row.label(device), size });
        }
        Ok(storages)
    }

    /// Rows of `(key, storage key, class)`, the rank, the sizes, the strides and the offset.
    fn tensors(mut self, model: &mut Model) -> Result<HashMap<Text, (Text, Shape, i64)>> {
        let mut tensors = HashMap::default();
        for _ in 0..self.count(model)? {
            let (row, [key, storage, _]) = self.row(model)?;
            let rank = self.numbers(1)?[0] as u32 as usize;
            let (Some(key), Some(storage), ..=limits::TENSOR_RANK) = (row.label(key), row.label(storage), rank) else {
                return Err(malformed());
            };
            let numbers = self.numbers(2 * rank + 1)?;
            tensors.insert(key, (storage, numbers[..rank].into(), numbers[2 * rank]));
        }
        Ok(tensors)
    }

    fn pickle(&mut self, model: &mut Model) -> Result<Pickle> {
        let pickle = Pickle::read(&self.rest);
        pickle.report_imports(Some(self.name), model);
        self.rest = self.rest.skip(pickle.size)?;
        Ok(pickle)
    }

    fn count(&mut self, model: &mut Model) -> Result<i64> {
        self.pickle(model)?.root()?.int().ok_or_else(malformed)
    }

    fn row(&mut self, model: &mut Model) -> Result<(Pickle, [Value; 3])> {
        let pickle = self.pickle(model)?;
        let fields = pickle.items(pickle.root()?).try_into().map_err(|_| malformed())?;
        Ok((pickle, fields))
    }

    fn numbers(&mut self, count: usize) -> Result<Vec<i64>> {
        let size = 8 * count as u64;
        let numbers = self.rest.read(0, size)?.as_chunks().0.iter().map(|&bytes| i64::from_le_bytes(bytes)).collect();
        self.rest = self.rest.skip(size)?;
        Ok(numbers)
    }
}

fn malformed() -> Error {
    damaged!("a row is malformed")
}
