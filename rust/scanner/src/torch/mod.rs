//! PyTorch's formats: the zips of `torch.save`, `torch.jit.save` and `torch.package`, and the two older layouts.

pub mod archive;
mod bytecode;
mod code;
mod flow;
pub mod legacy;
mod model_json;
mod package;
mod script;
pub mod tar;
mod waste;

use archive::{Archive, Pickles};

use crate::formats::{TORCH_CHECKPOINT, TORCH_LITE, TORCH_PACKAGE, TORCHSCRIPT};
use crate::rows::model::hex;
use crate::{Error, Model, Result};

pub fn read(archive: &Archive, model: &mut Model) -> Result<()> {
    type Reader = fn(&Archive, &Pickles, &mut Model) -> Result<()>;
    let (format, reader): (_, Reader) = if archive.has(package::MARKER) {
        (TORCH_PACKAGE, package::read)
    } else if archive.has("bytecode.pkl") {
        (TORCH_LITE, script::read)
    } else if archive.has("constants.pkl") {
        (TORCHSCRIPT, script::read)
    } else if archive.has("model.json") {
        (TORCHSCRIPT, model_json::read)
    } else {
        (TORCH_CHECKPOINT, read_checkpoint)
    };
    *model = format.model();
    model.content_fingerprint = archive.zip.fingerprint(archive.top_folder).map(hex);
    archive.list_members(model);
    let pickles = archive.read_pickles(model);
    model.format_version = Some(archive.version()?);
    reader(archive, &pickles?, model)?;
    if archive.top_folder.is_empty() {
        return Err(Error::ZipLayout("the zip's members are in no top folder, so torch refuses it".into()));
    }
    Ok(())
}

fn read_checkpoint(archive: &Archive, pickles: &Pickles, model: &mut Model) -> Result<()> {
    let data = pickles.require("data.pkl")?;
    let folder = archive.storage_folder("data.pkl");
    if folder == "tensors/" {
        model.note("layout", "tensors_folder");
    }
    archive.weights("data.pkl", data, model)?.list(data.root()?, "", model)?;
    match archive.stray {
        Some(name) => Err(Error::ZipLayout(format!(
            "the member {name} is outside the top folder {}, so torch.load refuses the file",
            archive.top_folder
        ))),
        None => Ok(()),
    }
}
