//! From bytes to facts: recognise a file, and hand it to its reader.

use crate::detect::magic::{HEAD_BYTES, Kind, recognize};
use crate::detect::zip::ZipKind;
use crate::detect::{self, unknown};
use crate::error::Status;
use crate::formats::{EMPTY_WEIGHTS, Format, NPZ, has_model_suffix, has_suffix, uncompressed};
use crate::io::compressed::{Codec, Expanded};
use crate::io::zip::Zip;
use crate::pickle::plain;
use crate::rows::model::hex;
use crate::{Model, Result, Source, torch};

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
        Kind::Legacy => read(source, |model| torch::legacy::read(source, model)),
        Kind::LegacyTar => read(source, |model| torch::tar::read(source, model)),
        Kind::Pickle(first) => match detect::pickle::distributed_checkpoint(&first) {
            Some(format) => {
                let mut model = format.model();
                first.report(None, &mut model);
                Found::Nominated(model)
            }
            None => read(source, |model| plain::read(source, &first, name, model)),
        },
        Kind::Compressed(codec) => scan_compressed(source, codec, name)?,
        Kind::Broken(error) if error.status() == Status::Unreadable => return Err(error),
        Kind::Broken(error) => Found::Model(Model::default().failed(error)),
        Kind::Nominated(format) => Found::Nominated(format.model()),
        Kind::Container(kind) => Found::Container(kind),
        Kind::Unknown => match unknown::fault(source, &head, name)? {
            Some(error)
                if has_suffix(name, &["bin"]) && source.size() < HEAD_BYTES && head.iter().all(|&it| it == 0) =>
            {
                Found::Nominated(EMPTY_WEIGHTS.model().failed(error))
            }
            Some(error) => Found::Model(Model::default().failed(error)),
            None => unknown::unopened_archive(&head).map_or(Found::Nothing, Found::Container),
        },
    })
}

fn read(source: &Source, reader: impl FnOnce(&mut Model) -> Result<()>) -> Found {
    let mut model = Model::default();
    if let Err(error) = reader(&mut model) {
        model = model.failed(error);
    }
    model.places.origin = source.position();
    model.complete();
    Found::Model(model)
}

fn scan_compressed(source: &Source, codec: Codec, name: &str) -> Result<Found> {
    let (found, fault) = match codec.expand(source) {
        Ok(Expanded { content, fault }) => (scan(&content, uncompressed(name))?, fault),
        Err(error) => (Found::Model(Model::default()), Some(error)),
    };
    let (mut model, is_nominated) = match found {
        Found::Model(model) => (model, false),
        Found::Nominated(model) => (model, true),
        Found::Container(_) | Found::Nothing if fault.is_some() && has_model_suffix(name) => (Model::default(), false),
        Found::Container(_) | Found::Nothing => return Ok(Found::Nothing),
    };
    model.note("compression", codec.name());
    model.compression = Some(codec.name().into());
    let Some(error) = fault else {
        return Ok(if is_nominated { Found::Nominated(model) } else { Found::Model(model) });
    };
    model = Model { weights_fingerprint: None, ..model.failed(error) };
    model.complete();
    Ok(Found::Model(model))
}

fn scan_zip(source: &Source, head: &[u8], name: &str) -> Result<Found> {
    let zip = match Zip::new(source) {
        Ok(zip) => zip,
        Err(error) if error.status() == Status::Unreadable => return Err(error),
        Err(error) => {
            let model = detect::zip::recognize_truncated(head, name);
            return Ok(model.map_or(Found::Container("zip"), |model| Found::Model(model.failed(error))));
        }
    };
    Ok(match detect::zip::recognize(&zip, head, name) {
        ZipKind::Torch(archive) => read(source, |model| torch::read(&archive, model)),
        ZipKind::Nominated(format, top_folder) => Found::Nominated(list_members(&zip, format, top_folder)),
        ZipKind::Container => Found::Container("zip"),
    })
}

fn list_members(zip: &Zip, format: &Format, top_folder: &str) -> Model {
    let is_weight = |name: &str| {
        format.name == NPZ.name
            || name.starts_with("data/weights/weight_")
            || name.starts_with("data/constants/tensor_")
    };
    let mut model = Model { content_fingerprint: zip.fingerprint(top_folder).map(hex), ..format.model() };
    for entry in zip.entries() {
        let name = entry.name.strip_prefix(top_folder).unwrap_or(&entry.name);
        if !entry.is_folder() && !is_weight(name) {
            model.members.push(entry.member(name));
        }
    }
    model
}
