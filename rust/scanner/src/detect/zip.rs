//! Which format a zip is, by its members.

use crate::Model;
use crate::formats::{ETRECORD, Format, KERAS, NPZ, TORCH_CHECKPOINT, TORCH_EXPORT, has_model_suffix};
use crate::io::zip::{FirstMember, Zip};
use crate::torch::archive::Archive;

const ETRECORD_IDENTIFIER: &str = "ETRECORD_V0";
const FLAT_EXPORT: &str = "serialized_exported_program.json";

pub enum ZipKind<'a> {
    Torch(Archive<'a>),
    /// A format for a Python decoder, and the folder that holds its members.
    Nominated(&'static Format, &'a str),
    Container,
}

pub fn recognize<'a>(zip: &'a Zip, head: &[u8], name: &str) -> ZipKind<'a> {
    let expected = has_model_suffix(name) || FirstMember::parse(head).as_ref().is_some_and(is_written_by_torch);
    let names = || zip.entries().iter().map(|entry| entry.name.as_str());
    let has = |wanted| names().any(|name| name == wanted);
    match Archive::find(zip, expected) {
        _ if has(ETRECORD_IDENTIFIER) => ZipKind::Nominated(&ETRECORD, ""),
        Some(archive) if archive.has("archive_format") && !archive.has("data.pkl") => {
            ZipKind::Nominated(&TORCH_EXPORT, archive.top_folder)
        }
        Some(archive) => ZipKind::Torch(archive),
        None if has(FLAT_EXPORT) && has("version") => ZipKind::Nominated(&TORCH_EXPORT, ""),
        None if has("config.json") && has("metadata.json") && names().any(|it| it.starts_with("model.weights.")) => {
            ZipKind::Nominated(&KERAS, "")
        }
        None if names().len() > 0 && names().all(|name| name.ends_with(".npy")) => ZipKind::Nominated(&NPZ, ""),
        None => ZipKind::Container,
    }
}

/// The model that a zip with no directory was, going by its first member and its name.
pub fn recognize_truncated(head: &[u8], name: &str) -> Option<Model> {
    FirstMember::parse(head).as_ref().and_then(by_first_member).or_else(|| has_model_suffix(name).then(Model::default))
}

fn by_first_member(first: &FirstMember) -> Option<Model> {
    let name = String::from_utf8_lossy(first.name);
    let below_top = name.split_once('/').map_or("", |(_, rest)| rest);
    let starts_pt2 = ["archive_format", "models/", "data/weights/", "data/sample_inputs/", "data/aotinductor/"];
    let is_plain_pickle = first.content.len() > 12 && !first.content[2..].starts_with(b"c__torch__");
    let format = match &*name {
        ETRECORD_IDENTIFIER => ETRECORD,
        FLAT_EXPORT => TORCH_EXPORT,
        _ if name.ends_with(".npy") => NPZ,
        "metadata.json" if first.content.starts_with(b"{\"keras_version\"") => KERAS,
        _ if !is_written_by_torch(first) => return None,
        _ if starts_pt2.iter().any(|start| below_top.starts_with(start)) => TORCH_EXPORT,
        _ if below_top == "data.pkl" && is_plain_pickle => TORCH_CHECKPOINT,
        // Only the members that are lost would tell TorchScript from lite.
        _ => return Some(Model { format: None, ..TORCH_CHECKPOINT.model() }),
    };
    Some(format.model())
}

/// torch pads each member to a multiple of 64 bytes with an extra field of its own.
fn is_written_by_torch(first: &FirstMember) -> bool {
    first.extra.starts_with(b"FB") && first.name.contains(&b'/')
}
