//! What a file holds, a model or something else, and the facts that people search models by.

use std::sync::LazyLock;

use foldhash::HashSet;

use crate::rows::model::{Model, Status, Tensor};
use crate::rows::roles::{self, Role, is_model_key, is_weight, name_of, top, words};
use crate::rows::totals::count_once;
use crate::text::Text;

pub const MODEL: Text = Text::const_new("model");
pub const TRAINING_STATE: Text = Text::const_new("training_state");

/// The formats in which people save anything.
const GENERAL_FORMATS: [&str; 6] = ["torch_checkpoint", "torch_legacy", "pickle", "npz", "safetensors", "hdf5"];
/// Packages whose classes only hold values.
const DATA_PACKAGES: &str = "builtins __builtin__ collections copyreg copy_reg _codecs datetime decimal fractions uuid \
    pathlib array argparse types enum re pytz dateutil zoneinfo numpy scipy pandas polars pyarrow xarray joblib \
    networkx PIL datasets tokenizers omegaconf easydict matplotlib torch torch_geometric";
/// In the name of a class that is no model.
const DATA_CLASSES: &str = "Data Feature Example Sample Batch Record Result Prediction Output Metric History Vocab \
    Tokenizer Label Config Bunch Annotation";
/// In the name of an array, or of a file.
const DATA_WORDS: &str = "label labels target targets image images feature features feats embeddings logits pred preds \
    predictions probs scores input inputs output outputs ids indices sample samples data dataset train test val valid x y \
    latents activations tokens mask masks cache cached stats";

impl Model {
    /// The last step of reading a file of this name.
    pub fn describe(&mut self, name: &str) {
        roles::assign(&mut self.tensors, self.is_wrapped);
        self.take_properties();
        if self.status != Status::Ok {
            self.kind = None;
            return;
        }
        self.kind = Some(self.kind_of_content(name));
        let counted = self.tensors.iter().filter(|tensor| !tensor.optimizer_state).count();
        let parameters: Vec<_> = self.tensors.iter().filter(|tensor| tensor.role == Some(Role::Parameter)).collect();
        self.model_parameter_count = match self.parameter_count {
            _ if self.kind != Some(MODEL) => None,
            Some(all) if parameters.len() < counted => count_once(&parameters).0.map(|count| count.min(all)),
            all => all,
        };
        self.dtype = main_dtype(&parameters);
        self.layer_count = count_layers(parameters.iter().map(|tensor| name_of(tensor)));
        let mut rows = parameters.iter().filter_map(|tensor| vocabulary(tensor));
        self.vocabulary_size = rows.next().filter(|first| rows.all(|other| other == *first));
    }

    fn kind_of_content(&self, file: &str) -> Text {
        let own = || self.tensors.iter().filter(|tensor| !tensor.optimizer_state && tensor.role != Some(Role::Ema));
        let names = || own().map(name_of);
        let has_word = |known: &[&str]| words(file).any(|word| known.contains(&word.as_str()));
        let is_general = GENERAL_FORMATS.contains(&self.format.as_deref().unwrap_or_default());
        let is_state = self.kind.is_some() || (own().next().is_none() && !self.tensors.is_empty());
        let is_model = if self.kind == Some(MODEL) || names().any(is_weight) {
            true
        } else if is_state {
            return TRAINING_STATE;
        } else if !is_general
            || self.framework.as_deref() == Some("keras")
            || self.architecture.is_some()
            || names().any(|name| name.split_once(['.', '/']).is_some_and(|(key, _)| is_model_key(key)))
        {
            true
        } else if self.imports.iter().any(|import| is_model_class(&import.name)) {
            !is_called_data(file) || has_word(&["model"])
        } else if has_word(&["model", "weights"]) && !is_called_data(file) {
            // Also with no tensor: rules must see a model that was saved empty.
            true
        } else {
            // With nothing else to go by: what torch saved under names, and arrays that are not called data.
            let is_named = |name: &str| name.contains(char::is_alphabetic) && !is_called_data(name);
            matches!(self.format.as_deref(), Some("torch_checkpoint" | "torch_legacy" | "safetensors"))
                && names().filter(|name| is_named(name)).count() * 2 > names().count()
                && !is_called_data(file)
        };
        if is_model { MODEL } else { Text::const_new("data") }
    }

    /// From what formats and trainers write into `metadata`.
    fn take_properties(&mut self) {
        for row in &self.metadata {
            let (value, number) = (Some(&row.value), || row.value.parse().ok().filter(|it: &f64| it.is_finite()));
            match row.key.strip_prefix("safetensors.").or(row.key.strip_prefix("onnx.")).unwrap_or(&row.key) {
                "general.architecture" | "modelspec.architecture" | "model_class" => self.architecture = value.cloned(),
                "root_class" => self.architecture = row.value.rsplit('.').next().map(Into::into),
                "general.license" | "modelspec.license" | "license" | "model_license" => self.license = value.cloned(),
                "general.base_model.0.name" | "ss_sd_model_name" | "base_model" => self.base_model = value.cloned(),
                "epoch" | "ss_epoch" => self.epoch = number(),
                "step" | "global_step" | "ss_steps" => self.step = row.value.parse().ok(),
                "learning_rate" | "ss_learning_rate" => self.learning_rate = number(),
                _ => {}
            }
        }
    }
}

fn is_called_data(name: &str) -> bool {
    static KNOWN: LazyLock<HashSet<&str>> = LazyLock::new(|| DATA_WORDS.split(' ').collect());
    words(name).any(|word| KNOWN.contains(word.as_str()))
}

/// Whether a pickle's global may be the class of a model.
pub fn is_model_class(path: &str) -> bool {
    let (package, class) = (path.split('.').next().unwrap_or(path), path.rsplit('.').next().unwrap_or(path));
    // scikit-learn's estimators have names such as MiniBatchKMeans and LabelPropagation.
    let is_estimator = package == "sklearn" && !path.contains(".preprocessing.") && !path.contains(".utils.");
    (path.starts_with("torch.nn.modules.") || !DATA_PACKAGES.split(' ').any(|known| known == package))
        && class.starts_with(char::is_uppercase)
        && (is_estimator || class.contains("Model") || !DATA_CLASSES.split(' ').any(|word| class.contains(word)))
}

/// The one that most parameters have.
fn main_dtype(parameters: &[&Tensor]) -> Option<Text> {
    let mut counts: Vec<(&Text, i64)> = Vec::new();
    for (dtype, numel) in parameters.iter().filter_map(|tensor| tensor.dtype.as_ref().zip(tensor.numel)) {
        match counts.iter_mut().take(32).find(|(known, _)| *known == dtype) {
            Some((_, count)) => *count = count.saturating_add(numel),
            None => counts.push((dtype, numel)),
        }
    }
    counts.into_iter().max_by_key(|&(dtype, count)| (count, dtype)).map(|(dtype, _)| dtype.clone())
}

/// 12 if the highest is `encoder.layer.11.output.weight`.
fn count_layers<'a>(names: impl Iterator<Item = &'a str>) -> Option<i64> {
    let (mut highest, mut last_layer) = (None, None);
    for name in names {
        if last_layer.is_some_and(|layer| name.starts_with(layer)) {
            continue;
        }
        let is_number = |pair: &[u8]| pair[0] == b'.' && pair[1].is_ascii_digit();
        let Some(dot) = name.as_bytes().windows(2).position(is_number) else { continue };
        let (stack, number) = (name.as_bytes()[..dot].rsplit(|&byte| byte == b'.').next(), top(&name[dot + 1..]));
        if matches!(stack, Some(b"layers" | b"layer" | b"h" | b"block" | b"blocks" | b"blk")) {
            highest = highest.max(number.parse::<u16>().ok());
        }
        last_layer = name.get(..dot + number.len() + 2);
    }
    highest.map(|number| i64::from(number) + 1)
}

fn vocabulary(tensor: &Tensor) -> Option<i64> {
    let (&[rows, _], module) = (&tensor.shape.as_ref()?[..], name_of(tensor).strip_suffix(".weight")?) else {
        return None;
    };
    let is_named = |name: &&str| module.strip_suffix(name).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    ["embed_tokens", "word_embeddings", "wte", "shared", "embed_in", "token_embd"].iter().any(is_named).then_some(rows)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_layer_is_not_taken_for_the_one_whose_number_it_starts_with() {
        let count = |names: &str| count_layers(names.split(' '));
        assert_eq!(count("m.layers.1.weight m.layers.1.bias m.layers.12.weight m.layers.2.weight"), Some(13));
        assert_eq!(count("m.h.1 m.h.10 head.7.weight"), Some(11));
        assert_eq!(count("features.0.weight features.0.layers.3.weight"), None);
    }
}
