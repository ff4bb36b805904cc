//! From bytes to facts: recognise a file, and hand it to its reader.

use crate::detect::magic::{HEAD_BYTES, Kind, placeholder, recognize};
use crate::detect::suffixes::{has_model_suffix, uncompressed};
use crate::error::damaged;
use crate::io::compressed::{Codec, Expanded};
use crate::io::zip::{Entry, FirstMember, Zip};
use crate::pickle::plain;
use crate::rows::model::hex;
use crate::torch::{self, archive::Archive};
use crate::{Error, Model, Result, Source};

const ETRECORD_IDENTIFIER: &str = "ETRECORD_V0";

pub enum Found {
    /// Read to the end, or to its fault.
    Model(Model),
    /// Recognised, with the rest left to a Python decoder.
    Nominated(Model),
    /// It holds other files.
    Container(&'static str),
    Nothing,
}

/// Fails only if the system will not give the first bytes: any later fault is the status of the model.
pub fn scan(source: &Source, name: &str) -> Result<Found> {
    let source = &if has_model_suffix(name) { source.preload()? } else { source.clone() };
    let head = source.peek(0, HEAD_BYTES)?;
    Ok(match recognize(source, &head, name) {
        Kind::Zip => scan_zip(&source.preload()?, &head, name)?,
        Kind::Legacy => read(|model| torch::legacy::read(source, model)),
        Kind::LegacyTar => read(|model| torch::tar::read(source, model)),
        Kind::Pickle(first) if plain::describes_distributed_checkpoint(&first) => {
            let mut model = Model::new("torch_distributed", "torch");
            first.report(None, &mut model);
            Found::Nominated(model)
        }
        Kind::Pickle(first) => read(|model| plain::read(source, &first, name, model)),
        Kind::Compressed(codec) => scan_compressed(source, codec, name)?,
        Kind::Broken(error @ Error::Unreadable(_)) => return Err(error),
        Kind::Broken(error) => Found::Model(Model::default().failed(error)),
        Kind::Nominated(format, "") => Found::Nominated(Model { format: Some(format.into()), ..Model::default() }),
        Kind::Nominated(format, framework) => Found::Nominated(Model::new(format, framework)),
        Kind::Container(kind) => Found::Container(kind),
        Kind::Unknown => match placeholder(source, &head, name)? {
            Some(error) => Found::Model(Model::default().failed(error)),
            None if has_model_suffix(name) && Zip::new(source).is_ok_and(|zip| Archive::find(&zip, true).is_some()) => {
                Found::Model(Model::default().failed(damaged!("a torch zip whose first bytes are garbled")))
            }
            None => crate::io::archive::unopened_kind(&head, name).map_or(Found::Nothing, Found::Container),
        },
    })
}

fn read(reader: impl FnOnce(&mut Model) -> Result<()>) -> Found {
    let mut model = Model::default();
    if let Err(error) = reader(&mut model) {
        model = model.failed(error);
    }
    model.complete();
    Found::Model(model)
}

fn scan_compressed(source: &Source, codec: Codec, name: &str) -> Result<Found> {
    let (found, fault) = match codec.expand(source) {
        Ok(Expanded { content, fault }) => (scan(&content, uncompressed(name))?, fault),
        Err(error) => (Found::Model(Model::default()), Some(error)),
    };
    let mut model = match found {
        Found::Model(model) => model,
        Found::Nominated(model) => {
            model.failed(Error::Unsupported(format!("this format is not read through {}: expand it", codec.name())))
        }
        Found::Container(_) | Found::Nothing if fault.is_some() && has_model_suffix(name) => Model::default(),
        Found::Container(_) | Found::Nothing => return Ok(Found::Nothing),
    };
    model.note("compression", codec.name());
    if let Some(error) = fault {
        model = Model { weights_fingerprint: None, ..model.failed(error) };
        model.complete();
    }
    Ok(Found::Model(model))
}

fn scan_zip(source: &Source, head: &[u8], name: &str) -> Result<Found> {
    let first = FirstMember::parse(head);
    let expected = has_model_suffix(name) || first.as_ref().is_some_and(is_written_by_torch);
    let zip = match Zip::new(source) {
        Ok(zip) => zip,
        Err(error @ Error::Unreadable(_)) => return Err(error),
        Err(error) => {
            let model = first.as_ref().and_then(format_of_cut_zip).or_else(|| expected.then(Model::default));
            return Ok(model.map_or(Found::Container("zip"), |model| Found::Model(model.failed(error))));
        }
    };
    let has = |name: &str| zip.entries().iter().any(|entry| entry.name == name);
    let archive = Archive::find(&zip, expected);
    Ok(match archive {
        _ if has(ETRECORD_IDENTIFIER) => nominate(&zip, "", Model::new("etrecord", "executorch")),
        Some(archive) if archive.has("archive_format") && !archive.has("data.pkl") => {
            nominate(&zip, archive.top_folder, Model::new("torch_export", "torch"))
        }
        Some(archive) => read(|model| torch::read(&archive, model)),
        None if has("serialized_exported_program.json") && has("version") => {
            nominate(&zip, "", Model::new("torch_export", "torch"))
        }
        None if has("config.json") && has("metadata.json") && zip.entries().iter().any(is_keras_weights) => {
            nominate(&zip, "", Model::new("keras", "keras"))
        }
        None if !zip.entries().is_empty() && zip.entries().iter().all(|entry| entry.name.ends_with(".npy")) => {
            Found::Nominated(Model { content_fingerprint: zip.fingerprint("").map(hex), ..Model::new("npz", "numpy") })
        }
        None => Found::Container("zip"),
    })
}

fn is_keras_weights(entry: &Entry) -> bool {
    entry.name.starts_with("model.weights.")
}

fn nominate(zip: &Zip, top_folder: &str, mut model: Model) -> Found {
    let is_weight = |name: &str| name.starts_with("data/weights/weight_") || name.starts_with("data/constants/tensor_");
    for entry in zip.entries() {
        let name = entry.name.strip_prefix(top_folder).unwrap_or(&entry.name);
        if !entry.is_folder() && !is_weight(name) {
            model.members.push(entry.member(name));
        }
    }
    model.content_fingerprint = zip.fingerprint(top_folder).map(hex);
    Found::Nominated(model)
}

/// torch pads each member to a multiple of 64 bytes with an extra field of its own.
fn is_written_by_torch(first: &FirstMember) -> bool {
    first.extra.starts_with(b"FB") && first.name.contains(&b'/')
}

fn format_of_cut_zip(first: &FirstMember) -> Option<Model> {
    let name = str::from_utf8(first.name).ok()?;
    let below_top = name.split_once('/').map_or("", |(_, rest)| rest);
    let starts_pt2 = ["archive_format", "models/", "data/weights/", "data/sample_inputs/", "data/aotinductor/"];
    if name == ETRECORD_IDENTIFIER {
        Some(Model::new("etrecord", "executorch"))
    } else if name == "serialized_exported_program.json" {
        Some(Model::new("torch_export", "torch"))
    } else if name.ends_with(".npy") {
        Some(Model::new("npz", "numpy"))
    } else if name == "metadata.json" && first.content.starts_with(b"{\"keras_version\"") {
        Some(Model::new("keras", "keras"))
    } else if !is_written_by_torch(first) {
        None
    } else if starts_pt2.iter().any(|start| below_top.starts_with(start)) {
        Some(Model::new("torch_export", "torch"))
    } else if below_top == "data.pkl" && first.content.len() > 12 && !first.content[2..].starts_with(b"c__torch__") {
        Some(Model::new("torch_checkpoint", "torch"))
    } else {
        // Only the members that are lost would tell TorchScript from lite.
        Some(Model { framework: Some("torch".into()), ..Model::default() })
    }
}
