//! The rows of `tensors` for one pickle, each held against the storage that it views.

use compact_str::format_compact;
use foldhash::HashMap;

use crate::error::{damaged, refused};
use crate::pickle::legacy::Legacy;
use crate::pickle::tensor::{self, Storage};
use crate::pickle::{Encoding, Known, Leaf, Payload, Pickle, Value, Within, find_tensors, numpy, training};
use crate::rows::dtype;
use crate::rows::model::{Shape, Tensor};
use crate::rows::roles::Role;
use crate::rows::totals::element_count;
use crate::rows::values::{Content, Counter, Part, Run};
use crate::text::Text;
use crate::{Error, Model, Result, limits, tensor_fingerprint};

/// A storage as its container holds it.
pub struct Stored {
    /// Unique in the model.
    pub name: Text,
    pub size: u64,
    pub crc32: u32,
}

pub struct Weights<'a> {
    pickle: &'a Pickle,
    /// By the number of the persistent id.
    persistent: Vec<Option<(Storage, Stored)>>,
    /// By the number of the object.
    embedded: HashMap<usize, (Storage, Stored)>,
    /// Of the pickle itself, which is where numpy keeps its values; 0 if unknown.
    crc32: u32,
    /// Keeps the names of inline storages apart from those of the model's earlier pickles.
    first_object: usize,
    /// The zip member that the pickle is, and whether that zip is big-endian.
    pub member: Option<(Text, bool)>,
}

impl<'a> Weights<'a> {
    /// Find each storage that the pickle names, so that a missing one is an error even if no path leads to it.
    pub fn new(
        pickle: &'a Pickle,
        crc32: u32,
        model: &mut Model,
        locate: impl Fn(&Storage) -> Result<Stored>,
    ) -> Result<Self> {
        let mut persistent = Vec::with_capacity(pickle.persistent_ids().len());
        for &id in pickle.persistent_ids() {
            persistent.push(match pickle.storage(id) {
                Some(storage) => Some(locate(&storage).map(|stored| (storage, stored))?),
                None => None,
            });
        }
        let first_object = model.objects;
        model.objects += pickle.objects().len();
        Ok(Self {
            pickle,
            persistent,
            embedded: embedded_storages(pickle, first_object, model)?,
            crc32,
            first_object,
            member: None,
        })
    }

    /// For a pickle whose storages, if any, have no place of their own to check.
    pub fn inline(pickle: &'a Pickle, model: &mut Model) -> Result<Self> {
        Self::new(pickle, 0, model, |storage| {
            Ok(Stored { name: storage.key.clone(), size: storage.size_bytes(), crc32: 0 })
        })
    }

    pub fn list(&self, root: Value, prefix: &str, model: &mut Model) -> Result<()> {
        self.list_with(root, prefix, model, |_, _, _| Ok(()))
    }

    /// `persistent(name, id, model)` lists what a persistent id outside any tensor stands for.
    pub fn list_with(
        &self,
        root: Value,
        prefix: &str,
        model: &mut Model,
        mut persistent: impl FnMut(&str, Value, &mut Model) -> Result<()>,
    ) -> Result<()> {
        model.tensors.reserve(self.persistent.len());
        if prefix.is_empty() {
            training::describe(self.pickle, root, model);
        }
        let listed = find_tensors(self.pickle, root, prefix, |name, within, leaf| {
            match leaf {
                Leaf::Tensor(tensor) if tensor.indices.is_empty() && tensor.is_dense() => {}
                Leaf::Tensor(tensor) => _ = self.place(tensor, model),
                Leaf::Composite(composite) => composite.parts.iter().for_each(|part| _ = self.place(part, model)),
                Leaf::Array(_, array) => self.place_array(array, model),
                Leaf::Persistent(id) => return persistent(name, *id, model),
            }
            let row = new_row(model)?;
            let filled = match leaf {
                Leaf::Tensor(tensor) => self.fill_row(tensor, row),
                Leaf::Composite(composite) => self.composite_row(composite).map(|it| *row = it),
                Leaf::Array(number, array) => self.array_row(*number, array).map(|it| *row = it),
                Leaf::Persistent(_) => Ok(()),
            };
            row.name = Some(name.into());
            row.optimizer_state = within == Within::Optimizer;
            row.role = (within == Within::Buffers).then_some(Role::Buffer);
            filled.map_err(|error| {
                model.tensors.pop();
                error.within(&format!("tensor {name}"))
            })
        });
        if matches!(listed, Err(Error::Refused(_))) {
            model.tensors = Vec::new();
        }
        listed
    }

    fn storage(&self, value: Value) -> Option<&(Storage, Stored)> {
        match value {
            Value::Persistent(number) => self.persistent[number].as_ref(),
            Value::Object(number) => self.embedded.get(&number),
            _ => None,
        }
    }

    #[inline(always)]
    fn fill_row(&self, tensor: &tensor::Tensor, row: &mut Tensor) -> Result<()> {
        let found = tensor.storage.map(|storage| self.storage(storage));
        row.dtype = tensor.dtype.clone().or_else(|| Some(Text::const_new(found??.0.dtype)));
        row.shape = Some(Shape::from_slice(&tensor.shape));
        let (storage, stored) = match found {
            Some(Some((storage, stored))) if storage.device != "meta" => (storage, stored),
            Some(None) => return Ok(()),
            _ => {
                (row.size_bytes, row.storage_bytes, row.device) = (Some(0), Some(0), Some("meta".into()));
                return Ok(());
            }
        };
        let (type_name, offset) =
            (row.dtype.as_deref().unwrap_or_default(), tensor.offset.saturating_add(storage.view_offset));
        row.storage = Some(stored.name.clone());
        row.storage_offset = Some(offset);
        row.storage_bytes = Some(stored.size as i64);
        row.device = Some(storage.device.clone());
        row.fingerprint =
            tensor_fingerprint(type_name, &tensor.shape, &tensor.strides, offset, stored.size, stored.crc32);
        let item_size = dtype::item_size(type_name).unwrap_or(0) as i64;
        if !tensor.indices.is_empty() {
            row.sparse_values = (stored.size as i64).checked_div(item_size);
            for (_, indices) in tensor.indices.iter().filter_map(|&indices| self.storage(indices)) {
                row.storage_bytes = row.storage_bytes.map(|bytes| bytes.saturating_add(indices.size as i64));
                row.fingerprint = row
                    .fingerprint
                    .and_then(|so_far| tensor_fingerprint("", &[], &[], so_far as i64, indices.size, indices.crc32));
            }
            row.size_bytes = row.storage_bytes;
        } else if tensor
            .extent()
            .and_then(|extent| extent.checked_mul(item_size))
            .is_none_or(|needed| needed as u64 > stored.size)
        {
            return Err(damaged!("its shape {:?} does not fit the {} bytes of its storage", tensor.shape, stored.size));
        }
        Ok(())
    }

    /// It is stored where its largest part is, so that two names of it count once.
    fn composite_row(&self, composite: &tensor::Composite) -> Result<Tensor> {
        let mut parts = vec![Tensor::default(); composite.parts.len()];
        for (part, row) in composite.parts.iter().zip(&mut parts) {
            self.fill_row(part, row)?;
        }
        let size = |part: &Tensor| {
            let item_size = dtype::item_size(part.dtype.as_deref()?)? as i64;
            part.size_bytes.or_else(|| element_count(part.shape.as_deref()?)?.checked_mul(item_size))
        };
        let storages: HashMap<_, _> = parts.iter().map(|part| (&part.storage, part.storage_bytes)).collect();
        let dtype = composite.dtype.clone().or_else(|| parts.first()?.dtype.clone());
        let (type_name, shape) = (dtype.as_deref().unwrap_or_default(), composite.shape.clone());
        let mix = |so_far: u64, part: &Tensor| {
            tensor_fingerprint(type_name, &shape, &[], so_far as i64, part.fingerprint?, 1)
        };
        Ok(Tensor {
            fingerprint: parts.iter().try_fold(0, mix).filter(|_| !parts.is_empty()),
            numel: composite.numel,
            size_bytes: parts.iter().try_fold(0i64, |sum, part| sum.checked_add(size(part)?)),
            storage_bytes: storages.values().try_fold(0i64, |sum, &bytes| sum.checked_add(bytes?)),
            sparse_values: Some(i64::MAX),
            dtype,
            shape: Some(shape),
            ..parts.iter().max_by_key(|part| size(part)).cloned().unwrap_or_default()
        })
    }

    /// Say where these bytes of the model's next tensor lie, since its row will not.
    fn place(&self, tensor: &tensor::Tensor, model: &mut Model) -> Option<()> {
        let (storage, stored) = self.storage(tensor.storage?)?;
        let dtype = tensor.dtype.clone().unwrap_or(Text::const_new(storage.dtype));
        let bytes = |elements: i64| u64::try_from(elements).ok()?.checked_mul(dtype::item_size(&dtype)?);
        let run = Run {
            offset: bytes(tensor.offset.checked_add(storage.view_offset)?)?,
            size: if tensor.indices.is_empty() {
                bytes((tensor.extent()? - tensor.offset).max(0))?
            } else {
                stored.size
            },
            big_endian: matches!(self.member, Some((_, true))),
            axes: if tensor.is_dense() { Vec::new() } else { tensor.axes() },
            dtype,
        };
        add_part(model, Content::Stored(stored.name.clone(), run));
        Some(())
    }

    fn place_array(&self, array: &numpy::Array, model: &mut Model) {
        let (dtype, big_endian) = (array.dtype.name.clone(), array.dtype.big_endian);
        let run = Run { dtype, big_endian, ..Run::default() };
        match (array.data, Counter::new(&run)) {
            (Value::Bytes(span), Some(mut counter)) => {
                counter.add(self.pickle.raw(span));
                add_part(model, Content::Counted(counter.counts));
            }
            (Value::Payload(index), Some(_)) if self.pickle.payload(index).encoding == Encoding::Bytes => {
                let Payload { offset, size, .. } = self.pickle.payload(index);
                let storage = self.member.as_ref().map(|(name, _)| name.clone()).unwrap_or_else(|| {
                    let name = format_compact!("pickle {}", self.first_object);
                    model.places.storages.push((name.clone(), self.pickle.source.position()));
                    name
                });
                add_part(model, Content::Stored(storage, Run { offset, size, ..run }));
            }
            _ => {}
        }
    }

    fn array_row(&self, number: usize, array: &numpy::Array) -> Result<Tensor> {
        let stored_size = match array.data {
            Value::Bytes(span) => Some(span.length() as u64),
            Value::Payload(index) => {
                Some(self.pickle.payload(index)).filter(|data| data.encoding == Encoding::Bytes).map(|data| data.size)
            }
            _ => None,
        };
        if let (Some(stored), Some(needed)) = (stored_size, array.size_bytes())
            && stored != needed
        {
            return Err(damaged!("its shape {:?} needs {needed} bytes, and it has {stored}", array.shape));
        }
        Ok(Tensor {
            size_bytes: array.size_bytes().map(|size| size as i64).or(Some(0)),
            storage: Some(format_compact!("array {}", self.first_object + number)),
            fingerprint: tensor_fingerprint(
                &array.dtype.name,
                &array.shape,
                &[],
                number as i64,
                self.pickle.size,
                self.crc32,
            ),
            dtype: Some(array.dtype.name.clone()),
            shape: Some(array.shape.clone()),
            ..Tensor::default()
        })
    }
}

fn add_part(model: &mut Model, content: Content) {
    model.places.parts.push(Part { tensor: model.tensors.len(), content });
}

/// A row is large, so it is filled in its place.
#[inline(always)]
pub fn new_row(model: &mut Model) -> Result<&mut Tensor> {
    let count = model.tensors.len();
    if count == limits::TENSORS {
        return Err(refused!("it names more than {} tensors", limits::TENSORS));
    }
    model.tensors.resize_with(count + 1, Tensor::default);
    Ok(&mut model.tensors[count])
}

/// `pickle.dump` of a tensor writes its storage as a whole legacy stream, whose imports are the file's too.
fn embedded_storages(
    pickle: &Pickle,
    first_object: usize,
    model: &mut Model,
) -> Result<HashMap<usize, (Storage, Stored)>> {
    let mut storages = HashMap::default();
    let embeds = |pickle: &Pickle| pickle.globals().iter().any(|global| global.known == Known::EmbeddedStorage);
    if !embeds(pickle) {
        return Ok(storages);
    }
    // That function unpickles whatever it is given, so bytes that are not read here could hide any import.
    let hidden = || {
        Error::Unsupported(
            "it has torch.storage._load_from_bytes unpickle bytes that are known only once it runs".into(),
        )
    };
    if pickle.passes_as_value(Known::EmbeddedStorage) {
        return Err(hidden());
    }
    let member = model.imports.last().and_then(|import| import.member.clone());
    let mut opcodes = 0;
    for number in 0..pickle.objects().len() {
        if pickle.call(Value::Object(number), Known::EmbeddedStorage).is_none() {
            continue;
        }
        let stream = Legacy::embedded_in(pickle, Value::Object(number)).ok_or_else(hidden)?;
        stream.pickles.iter().for_each(|pickle| pickle.report_imports(member.as_deref(), model));
        if stream.pickles.iter().any(embeds) {
            return Err(refused!("its embedded pickles embed others in turn, which torch never writes"));
        }
        // Calls may share their bytes, so the work is not bounded by the file's size.
        opcodes += stream.pickles.iter().map(|pickle| pickle.opcodes as u64).sum::<u64>();
        if opcodes > limits::TENSOR_SEARCH_STEPS {
            return Err(refused!("its embedded pickles have more than {} opcodes", limits::TENSOR_SEARCH_STEPS));
        }
        if let Some((storage, bytes)) = stream.storages().map_err(|error| error.within("an embedded storage"))?.pop() {
            let stored = Stored {
                name: format_compact!("embedded {}", first_object + number),
                size: storage.size_bytes(),
                crc32: 0,
            };
            // A short stream is a copy, and one in a zip's member has no position in the file.
            let argument = pickle.items(pickle.objects()[number].args).first();
            if member.as_ref().is_none_or(|name| !name.ends_with(".pkl")) && matches!(argument, Some(Value::Payload(_)))
            {
                model.places.storages.push((stored.name.clone(), bytes.position()));
            }
            storages.insert(number, (storage, stored));
        }
    }
    Ok(storages)
}
