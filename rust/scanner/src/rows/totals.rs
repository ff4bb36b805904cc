//! What follows from a model's tensors, whichever reader listed them.

use foldhash::{HashSet, HashSetExt};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::rows::dtype::item_size;
use crate::rows::model::{Model, Status, Tensor, hex};
use crate::rows::optimizer;
use crate::rows::roles::{Role, name_of};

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
        let is_weight = |tensor: &&Tensor| !tensor.optimizer_state && tensor.role != Some(Role::Other);
        let weights: Vec<_> = self.tensors.iter().filter(is_weight).collect();
        let (parameters, bytes) = count_once(&weights);
        let known = |total: &i64| *total != UNKNOWN;
        self.tensor_count = Some(self.tensors.len() as i64);
        self.parameter_count = self.parameter_count.or(parameters).filter(known);
        self.weight_bytes = self.weight_bytes.or(bytes).filter(known);
        self.weights_fingerprint = weights_fingerprint(&weights).map(hex);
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
    let (mut parameters, mut bytes) = (Some(0i64), Some(0i64));
    let mut add = |views: &[&Tensor]| {
        let (more_parameters, more_bytes) = count_storage(views);
        parameters = parameters.and_then(|sum| sum.checked_add(more_parameters?));
        bytes = bytes.and_then(|sum| sum.checked_add(more_bytes?));
    };
    let mut storages: HashSet<&str> = HashSet::with_capacity(weights.len());
    if weights.iter().filter_map(|tensor| tensor.storage.as_deref()).all(|storage| storages.insert(storage)) {
        weights.chunks(1).for_each(add);
    } else {
        let mut views = weights.to_vec();
        views.sort_by_key(|view| (view.storage.as_deref(), place(view)));
        views.chunk_by(|a, b| a.storage.is_some() && a.storage == b.storage).for_each(&mut add);
    }
    (parameters, bytes)
}

fn place(view: &Tensor) -> (Option<i64>, Option<i64>) {
    (view.storage_offset, view.numel)
}

/// Equal views are tied, and count once. Others may overlap or repeat elements, so the storage's size caps them.
#[inline(always)]
fn count_storage(views: &[&Tensor]) -> (Option<i64>, Option<i64>) {
    let sum = |of: fn(&Tensor) -> Option<i64>| {
        views.chunk_by(|a, b| place(a) == place(b)).try_fold(0i64, |sum, tied| sum.checked_add(of(tied[0])?))
    };
    let stored = views[0].storage_bytes;
    let capacity = views[0].sparse_values.or_else(|| Some(stored? / element_size(views[0])?)).unwrap_or(i64::MAX);
    (sum(|view| view.numel).map(|count| count.min(capacity)), stored.or_else(|| sum(|view| view.size_bytes)))
}

/// Names set the order but are not hashed: a prefix such as `module.` changes nothing, and two swapped tensors do.
fn weights_fingerprint(weights: &[&Tensor]) -> Option<u64> {
    if weights.is_empty() || weights.iter().any(|tensor| tensor.fingerprint.is_none()) {
        return None;
    }
    // Names differ soon after what they all start with, and numbers compare faster than text.
    let first = name_of(weights[0]).as_bytes();
    let shared = weights.iter().fold(&first[..first.len().min(64)], |mut shared, tensor| {
        while !name_of(tensor).as_bytes().starts_with(shared) {
            shared = &shared[..shared.len() - 1];
        }
        shared
    });
    let mut sorted: Vec<_> =
        weights.iter().map(|&tensor| (lead(&name_of(tensor).as_bytes()[shared.len()..]), tensor)).collect();
    sorted.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| a.1.name.cmp(&b.1.name)));
    let bytes: Vec<[u8; 8]> = sorted.iter().map(|(_, tensor)| tensor.fingerprint.unwrap_or(0).to_le_bytes()).collect();
    Some(xxh3_64(bytes.as_flattened()))
}

fn lead(name: &[u8]) -> u128 {
    let mut bytes = [0; 16];
    let length = name.len().min(16);
    bytes[..length].copy_from_slice(&name[..length]);
    u128::from_be_bytes(bytes)
}
