//! TorchScript, and the lite models that add bytecode to it.

use super::archive::{Archive, Pickles};
use super::{bytecode, code, waste};
use crate::error::damaged;
use crate::pickle::{Pickle, Value};
use crate::rows::model::Graph;
use crate::text::Text;
use crate::{Model, Result};

const CUSTOM_CLASSES: &str = "__torch__.torch.classes.";

pub fn read(archive: &Archive, pickles: &Pickles, model: &mut Model) -> Result<()> {
    let data = pickles.require("data.pkl")?;
    let root = data.object(data.root()?).and_then(|root| Some((root.state, data.global(root.callable)?)));
    let (state, class) = root.ok_or_else(|| damaged!("data.pkl holds no module"))?;
    model.note("root_class", &class.path());
    model.mobile_optimized = Some(data.get(state, "mobile_optimized") == Some(Value::True));
    if matches!(state, Value::Dict(_)) && data.get(state, "training").is_none() {
        model.note("frozen", "true");
    }

    let methods = match pickles.get("bytecode.pkl") {
        Some(bytecode) => {
            let compiled =
                bytecode::read(bytecode, &class.path(), model).map_err(|error| error.within("bytecode.pkl"))?;
            // The lite loader needs no code, so a model may have been stripped of it.
            if archive.has(&code::file_of(class)) {
                code::note_calls_and_syntax(archive, model)?;
                code::methods(archive, class)?
            } else {
                model.note("source_code", "stripped");
                compiled
            }
        }
        None => {
            code::list_operators(archive, model)?;
            code::methods(archive, class)?
        }
    };
    list_methods(methods, model);
    note_custom_classes(model);

    archive.weights("data.pkl", data, model)?.list(data.root()?, "", model)?;
    pickles.get("constants.pkl").map_or(Ok(()), |constants| list_constants(archive, constants, model))?;
    waste::find(archive, data, model)
}

pub fn list_methods(methods: Vec<Text>, model: &mut Model) {
    model.graphs.extend(methods.into_iter().map(|name| Graph { name, kind: "method".into(), ..Graph::default() }));
}

fn list_constants(archive: &Archive, constants: &Pickle, model: &mut Model) -> Result<()> {
    let weights = archive.weights("constants.pkl", constants, model)?;
    weights.list(constants.root()?, "CONSTANTS.c", model)
}

fn note_custom_classes(model: &mut Model) {
    let mut classes: Vec<Text> =
        model.imports.iter().filter_map(|import| Some(import.name.strip_prefix(CUSTOM_CLASSES)?.into())).collect();
    classes.sort_unstable();
    classes.dedup();
    for class in &classes {
        model.note("custom_class", class);
    }
    if classes.iter().any(|class| class.starts_with("xnnpack."))
        || model.operators.iter().any(|operator| operator.name.starts_with("prepacked::"))
    {
        model.note("prepacked", "true");
    }
}
