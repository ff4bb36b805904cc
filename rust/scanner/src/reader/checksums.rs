//! `--checksum`: every byte of a model and of its companions.

use sha2::{Digest, Sha256};

use super::values::{Runs, Sweep};
use super::{Facts, File, Host, guarded};
use crate::io::checksum::{Checksum, checksum};
use crate::io::compressed::expand;
use crate::rows::model::{Status, Tensor};
use crate::text::{Text, to_path};
use crate::{Error, Model, Result, Source};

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
    let runs = Runs::of(model, &facts.offsets);
    let with_crcs = !facts.offsets.is_empty();
    let Checksum { sha256, corrupt } = match model.compression {
        Some(_) if model.status == Status::Ok => {
            let corrupt = pass(&guarded(|| expand(&file.source))?, "", &runs, with_crcs, model)?.corrupt;
            Checksum { corrupt, ..guarded(|| checksum(&file.source, |_, _| {}))? }
        }
        _ => pass(&file.source, "", &runs, with_crcs, model)?,
    };
    let mut mismatch = blame(model, &corrupt);
    let mut whole = Sha256::new_with_prefix(&sha256);
    model.sha256 = Some(sha256.into());

    let companions: Vec<_> = facts.claims.iter().filter(|name| *name != file.name()).collect();
    for name in &companions {
        let source = open(file, &file.beside(name), host).map_err(|error| error.within(name))?;
        let Checksum { sha256, corrupt } = pass(&source, name, &runs, false, model)?;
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

/// Read the model's own file, or the companion `name`, and add what its bytes say to the tensors in it.
fn pass(source: &Source, name: &str, runs: &Runs, with_crcs: bool, model: &mut Model) -> Result<Checksum> {
    let (checksum, sweeps) = guarded(|| {
        let mut sweeps: Vec<(Text, Sweep)> = Vec::new();
        let checksum = checksum(source, |member, block| match sweeps.last_mut() {
            Some((last, sweep)) if last == member => sweep.add(block),
            _ => {
                let mut sweep = runs.sweep(&[name, member].concat(), !member.is_empty(), with_crcs);
                sweep.add(block);
                sweeps.push((member.into(), sweep));
            }
        })?;
        Ok((checksum, sweeps))
    })?;
    sweeps.into_iter().for_each(|(_, sweep)| sweep.report(&mut model.tensors));
    Ok(checksum)
}

fn open(file: &File, path: &str, host: &dyn Host) -> Result<Source> {
    let source = match file.archive {
        Some(archive) => return archive.open(archive.find(path).ok_or_else(Error::changed_while_read)?),
        None if path.starts_with('/') => Source::open(&to_path(path))?,
        None => host.open(path)?,
    };
    Ok(source.stopping_with(&file.source))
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
