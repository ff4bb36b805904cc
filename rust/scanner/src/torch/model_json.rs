//! TorchScript before 1.3: the module tree is a protobuf written as JSON, where numbers are strings.

use serde::Deserialize;

use super::archive::{Archive, Pickles};
use super::{code, script};
use crate::error::damaged;
use crate::pickle::weights;
use crate::rows::model::{Shape, Tensor};
use crate::text::Text;
use crate::{Model, Result, tensor_fingerprint};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Definition {
    main_module: Module,
    producer_version: Option<Text>,
    #[serde(default)]
    tensors: Vec<TensorDefinition>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Module {
    name: Text,
    parameters: Vec<Parameter>,
    submodules: Vec<Module>,
    torchscript_arena: Option<Record>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Parameter {
    name: Text,
    tensor_id: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TensorDefinition {
    dims: Vec<Text>,
    strides: Vec<Text>,
    offset: Text,
    data_type: Text,
    data: Record,
    device: Option<Text>,
}

#[derive(Default, Deserialize)]
struct Record {
    key: Text,
}

pub fn read(archive: &Archive, _: &Pickles, model: &mut Model) -> Result<()> {
    model.note("layout", "model_json");
    model.mobile_optimized = Some(false);
    let definition: Definition = serde_json::from_slice(&archive.read("model.json")?.read_all()?)
        .map_err(|error| damaged!("model.json is corrupt at line {} column {}", error.line(), error.column()))?;
    model.producer_version = definition.producer_version.clone();
    if let Some(file) = &definition.main_module.torchscript_arena {
        script::list_methods(code::functions(&archive.read(&file.key)?.read_all()?), model);
    }
    code::list_operators(archive, model)?;
    list_parameters(archive, &definition.tensors, &definition.main_module, "", model)
}

/// The JSON reader has bounded the depth.
fn list_parameters(
    archive: &Archive,
    tensors: &[TensorDefinition],
    module: &Module,
    prefix: &str,
    model: &mut Model,
) -> Result<()> {
    for parameter in &module.parameters {
        let name = format!("{prefix}{}", parameter.name);
        let tensor = tensors.get(number(&parameter.tensor_id)? as usize);
        let tensor = tensor.ok_or_else(|| damaged!("model.json has no tensor for {name}"))?;
        *weights::new_row(model)? = Tensor { name: Some(name.into()), ..row(archive, tensor)? };
    }
    for child in &module.submodules {
        list_parameters(archive, tensors, child, &format!("{prefix}{}.", child.name), model)?;
    }
    Ok(())
}

fn row(archive: &Archive, tensor: &TensorDefinition) -> Result<Tensor> {
    let numbers = |texts: &[Text]| texts.iter().map(|text| number(text)).collect::<Result<Shape>>();
    let (shape, strides, offset) = (numbers(&tensor.dims)?, numbers(&tensor.strides)?, number(&tensor.offset)?);
    let dtype = match tensor.data_type.as_str() {
        "FLOAT" => "float32".into(),
        "DOUBLE" => "float64".into(),
        other => Text::from(other).to_lowercase(),
    };
    let entry = archive.entry(&tensor.data.key)?;
    Ok(Tensor {
        fingerprint: tensor_fingerprint(&dtype, &shape, &strides, offset, entry.size, entry.crc32),
        dtype: Some(dtype),
        shape: Some(shape),
        storage: Some(tensor.data.key.clone()),
        storage_offset: Some(offset),
        storage_bytes: Some(entry.size as i64),
        device: tensor.device.clone(),
        ..Tensor::default()
    })
}

fn number(text: &str) -> Result<i64> {
    if text.is_empty() { Ok(0) } else { text.parse().map_err(|_| damaged!("model.json holds a malformed number")) }
}
