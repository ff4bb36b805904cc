//! What follows from a model's tensors, whichever reader listed them.

use foldhash::{HashMap, HashMapExt};
use smallvec::SmallVec;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::rows::dtype::item_size;
use crate::rows::model::{Model, Status, Tensor, hex};
use crate::rows::{optimizer, roles};

/// In a total: the reader knows that its tensors are not all the weights. In `tensor_count`, it voids all three.
pub(crate) const UNKNOWN: i64 = -1;
const MOST_DEVICES: usize = 64;

/// Equal for views of equal layout onto equal bytes, given as their size and CRC.
pub fn tensor_fingerprint(
    dtype: &str,
    shape: &[i64],
    strides: &[i64],
    offset: i64,
    size: u64,
    crc32: u32,
) -> Option<u64> {
    if crc32 == 0 && size > 0 {
        return None;
    }
    // Each step is one-to-one, so layouts that differ in one number never collide.
    let mix = |hash: u64, number: &i64| (hash ^ *number as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
    let typed = xxh3_64_with_seed(dtype.as_bytes(), crc32.into());
    Some([shape, strides, &[offset, size as i64]].iter().fold(typed, |hash, numbers| numbers.iter().fold(hash, mix)))
}

impl Model {
    /// Fill in the sizes of tensors, and the totals that the reader left open. A model that failed has no totals.
    pub fn complete(&mut self) {
        self.mask_secrets();
        self.fill_noted_columns();
        self.imports.sort_unstable();
        self.imports.dedup();
        let format = self.format.as_deref().unwrap_or_default();
        for tensor in &mut self.tensors {
            if let Some(device) = tensor.device.as_ref().filter(|device| !matches!(device.as_str(), "cpu" | "meta")) {
                let devices = self.devices.get_or_insert_default();
                if devices.len() < MOST_DEVICES && !devices.contains(device) {
                    devices.push(device.clone());
                }
            }
            tensor.optimizer_state |= tensor.name.as_ref().is_some_and(|name| optimizer::is_state(format, name));
            tensor.numel = tensor.numel.or_else(|| element_count(tensor.shape.as_deref()?));
            tensor.size_bytes = tensor.size_bytes.or_else(|| tensor.numel?.checked_mul(element_size(tensor)?));
        }
        if self.status != Status::Ok || self.tensor_count == Some(UNKNOWN) {
            (self.tensor_count, self.parameter_count, self.weight_bytes) = (None, None, None);
            return;
        }
        let is_weight = |tensor: &&Tensor| !tensor.optimizer_state && tensor.role != Some(roles::OTHER);
        let mut weights: Vec<_> = self.tensors.iter().filter(is_weight).collect();
        let (parameters, bytes) = count_once(&weights);
        let known = |total: &i64| *total != UNKNOWN;
        self.tensor_count = Some(self.tensors.len() as i64);
        self.parameter_count = self.parameter_count.or(parameters).filter(known);
        self.weight_bytes = self.weight_bytes.or(bytes).filter(known);
        self.weights_fingerprint = weights_fingerprint(&mut weights).map(hex);
    }
}

pub fn element_count(shape: &[i64]) -> Option<i64> {
    shape.iter().try_fold(1i64, |count, &size| count.checked_mul(size).filter(|_| size >= 0))
}

fn element_size(tensor: &Tensor) -> Option<i64> {
    item_size(tensor.dtype.as_deref()?).map(|size| size as i64)
}

/// Parameters and bytes, with the tensors that share a storage counted together.
pub(super) fn count_once(weights: &[&Tensor]) -> (Option<i64>, Option<i64>) {
    let mut storages: HashMap<&str, SmallVec<[&Tensor; 1]>> = HashMap::with_capacity(weights.len());
    let (mut parameters, mut bytes) = (Some(0i64), Some(0i64));
    let mut add = |views: &mut [&Tensor]| {
        let (more_parameters, more_bytes) = count_storage(views);
        parameters = parameters.and_then(|sum| sum.checked_add(more_parameters?));
        bytes = bytes.and_then(|sum| sum.checked_add(more_bytes?));
    };
    for &tensor in weights {
        match &tensor.storage {
            Some(storage) => storages.entry(storage).or_default().push(tensor),
            None => add(&mut [tensor]),
        }
    }
    storages.values_mut().for_each(|views| add(views));
    (parameters, bytes)
}

/// Equal views are tied, and count once. Others may overlap or repeat elements, so the storage's size caps them.
fn count_storage(views: &mut [&Tensor]) -> (Option<i64>, Option<i64>) {
    let place = |view: &Tensor| (view.storage_offset, view.numel);
    views.sort_unstable_by_key(|view| place(view));
    let sum = |of: fn(&Tensor) -> Option<i64>| {
        views.chunk_by(|a, b| place(a) == place(b)).try_fold(0i64, |sum, tied| sum.checked_add(of(tied[0])?))
    };
    let stored = views[0].storage_bytes;
    let capacity = views[0].sparse_values.or_else(|| Some(stored? / element_size(views[0])?)).unwrap_or(i64::MAX);
    (sum(|view| view.numel).map(|count| count.min(capacity)), stored.or_else(|| sum(|view| view.size_bytes)))
}

/// Names set the order but are not hashed: a prefix such as `module.` changes nothing, and two swapped tensors do.
fn weights_fingerprint(weights: &mut [&Tensor]) -> Option<u64> {
    if weights.is_empty() || weights.iter().any(|tensor| tensor.fingerprint.is_none()) {
        return None;
    }
    weights.sort_by_cached_key(|&tensor| tensor.name.as_deref());
    let bytes: Vec<u8> = weights.iter().filter_map(|tensor| tensor.fingerprint).flat_map(u64::to_le_bytes).collect();
    Some(xxh3_64(&bytes))
}
