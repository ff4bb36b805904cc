//! `--checksum`: every byte of a model and of its companions.

use sha2::{Digest, Sha256};

use super::{Facts, File, Host, guarded};
use crate::io::checksum::{Checksum, checksum};
use crate::rows::model::{Shape, Status, Tensor};
use crate::text::{Text, to_path};
use crate::{Error, Model, Result, Source, tensor_fingerprint};

const TENSORS_NAMED: usize = 3;

pub fn add(mut model: Model, file: &File, facts: &Facts, host: &dyn Host) -> Model {
    let fault = match sum(&mut model, file, facts, host) {
        Ok(None) => return model,
        Ok(Some(mismatch)) => {
            // The stored CRCs no longer describe the weights.
            (model.weights_fingerprint, model.content_fingerprint) = (None, None);
            model.tensors.iter_mut().for_each(|tensor| tensor.fingerprint = None);
            Error::BadChecksum(mismatch)
        }
        Err(error) => error,
    };
    if model.status == Status::Ok || fault.status() == Status::Unreadable { model.failed(fault) } else { model }
}

/// Gives the first thing that fails its CRC.
fn sum(model: &mut Model, file: &File, facts: &Facts, host: &dyn Host) -> Result<Option<String>> {
    let mut dense: Vec<_> = (facts.offsets.iter().zip(&mut model.tensors))
        .filter_map(|(&offset, tensor)| Some(((offset, u64::try_from(tensor.size_bytes?).ok()?), tensor)))
        .collect();
    dense.sort_unstable_by_key(|(extent, _)| *extent);
    let extents: Vec<_> = dense.iter().map(|(extent, _)| *extent).collect();
    let Checksum { sha256, corrupt, crcs } = guarded(|| checksum(&file.source, &extents))?;
    for (((_, size), tensor), crc) in dense.into_iter().zip(crcs) {
        tensor.fingerprint = dense_fingerprint(tensor, size, crc);
    }
    let mut mismatch = blame(model, &corrupt);
    let mut whole = Sha256::new_with_prefix(&sha256);
    model.sha256 = Some(sha256.into());

    let companions: Vec<_> = facts.claims.iter().filter(|name| *name != file.name()).collect();
    for name in &companions {
        let source = open(file, &file.beside(name), host).map_err(|error| error.within(name))?;
        let Checksum { sha256, corrupt, .. } = guarded(|| checksum(&source, &[]))?;
        model.note("companion_sha256", &format!("{sha256}  {name}"));
        whole.update(sha256);
        mismatch = mismatch.or(corrupt.first().map(|member| format!("{name}: the member {member} fails its CRC")));
    }
    if let Some(archive) = file.archive {
        let corrupt = archive.corrupt_members()?;
        let names = facts.claims.iter().map(Text::as_str).chain([file.name()]);
        let first = names.filter(|name| corrupt.binary_search(&file.beside(name).into()).is_ok()).min();
        mismatch = mismatch.or(first.map(|name| format!("{name} fails its CRC in the archive")));
    }
    // One program is often saved with different weights, and those are no duplicates.
    if !companions.is_empty() && model.status == Status::Ok {
        model.content_fingerprint = Some(format!("{:x}", whole.finalize())[..16].into());
    }
    Ok(mismatch)
}

fn open(file: &File, path: &str, host: &dyn Host) -> Result<Source> {
    let source = match file.archive {
        Some(archive) => return archive.open(archive.find(path).ok_or_else(Error::changed_while_read)?),
        None if path.starts_with('/') => Source::open(&to_path(path))?,
        None => host.open(path)?,
    };
    Ok(source.stopping_with(&file.source))
}

/// Equal to that of the same tensor in a torch zip.
fn dense_fingerprint(tensor: &Tensor, size: u64, crc: u32) -> Option<u64> {
    let shape = tensor.shape.as_deref().unwrap_or_default();
    let stride = |axis: usize| shape[axis + 1..].iter().fold(1i64, |product, &size| product.wrapping_mul(size));
    let strides: Shape = (0..shape.len()).map(|axis| if size == 0 { 1 } else { stride(axis) }).collect();
    tensor_fingerprint(tensor.dtype.as_deref().unwrap_or_default(), shape, &strides, 0, size, crc)
}

/// Name the first corrupt member of a model's zip, and the tensors in it.
fn blame(model: &Model, members: &[Text]) -> Option<String> {
    let (member, others) = members.split_first()?;
    let storages = [Some(member.as_str()), member.split_once('/').map(|(_, below_top)| below_top)];
    let is_inside = |tensor: &&Tensor| tensor.storage.is_some() && storages.contains(&tensor.storage.as_deref());
    let mut names: Vec<_> = model.tensors.iter().filter(is_inside).filter_map(|it| it.name.as_deref()).collect();
    if names.len() > TENSORS_NAMED {
        names.splice(TENSORS_NAMED.., ["..."]);
    }
    let tensors = match names[..] {
        [] => String::new(),
        [name] => format!("the tensor {name} is corrupt: "),
        _ => format!("the tensors {} are corrupt: ", names.join(", ")),
    };
    let more = if others.is_empty() { String::new() } else { format!(" (and {} more)", others.len()) };
    Some(format!("{tensors}the member {member} fails its CRC{more}"))
}
