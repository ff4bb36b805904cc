//! Which of a file's tensors are parameters, as `sum(p.numel())` counts them. Few formats say, so names decide.

use serde::{Deserialize, Serialize};

use crate::rows::model::Tensor;
use crate::text::Text;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Parameter,
    Buffer,
    Ema,
    Optimizer,
    Other,
}

impl Role {
    pub fn name(self) -> &'static str {
        ["parameter", "buffer", "ema", "optimizer", "other"][self as usize]
    }
}

const ASIDE: &str = "callbacks hyper_parameters current_model_state best_ criterion loss";

/// Give a role to each tensor that its reader gave none. `is_wrapped`: the first part of a name is a key of a
/// checkpoint, such as `state_dict` or `callbacks`, and not the name of a module.
pub fn assign(tensors: &mut [Tensor], is_wrapped: bool) {
    let trained = |tensor: &&Tensor| !tensor.optimizer_state;
    let mut model_keys: Vec<Text> = Vec::new();
    for name in tensors.iter().filter(|_| is_wrapped).filter(trained).map(name_of) {
        let key = top(name);
        if model_keys.last().is_none_or(|last| last != key) && (is_weight(name) || is_model_key(key)) {
            model_keys.push(key.into());
        }
    }
    // These may hold a copy of the weights, or a loss function's own.
    let is_aside = |key: &Text| ASIDE.split(' ').any(|prefix| key.starts_with(prefix));
    if !model_keys.iter().all(is_aside) {
        model_keys.retain(|key| !is_aside(key));
    }
    model_keys.sort_unstable();
    // A file with nothing but averaged weights is that model.
    let has_plain = tensors.iter().filter(trained).map(name_of).any(|name| is_weight(name) && !is_average(name));
    for tensor in tensors {
        let name = name_of(tensor);
        tensor.role = Some(if tensor.optimizer_state {
            Role::Optimizer
        } else if !model_keys.is_empty() && model_keys.binary_search_by(|key| key.as_str().cmp(top(name))).is_err() {
            Role::Other
        } else if has_plain && is_average(name) {
            Role::Ema
        } else {
            tensor.role.unwrap_or_else(|| if is_buffer(tensor) { Role::Buffer } else { Role::Parameter })
        });
    }
}

pub fn name_of(tensor: &Tensor) -> &str {
    tensor.name.as_deref().unwrap_or_default()
}

pub fn top(name: &str) -> &str {
    name.bytes().position(|byte| byte == b'.').map_or(name, |dot| &name[..dot])
}

fn leaf(name: &str) -> &str {
    let name = name.strip_suffix(":0").unwrap_or(name);
    name.bytes().rposition(|byte| matches!(byte, b'.' | b'/')).map_or(name, |at| &name[at + 1..])
}

pub fn words(name: &str) -> impl Iterator<Item = Text> {
    name.split(|letter: char| !letter.is_ascii_alphabetic())
        .filter(|word| !word.is_empty())
        .map(|word| Text::new(word).to_ascii_lowercase())
}

/// `fc.weight`, `Dense_0/kernel`, `W1`, `lora_A`, but not `sample_weight`.
pub fn is_weight(name: &str) -> bool {
    let (mut found, leaf) = (false, leaf(name));
    if matches!(leaf, "weight" | "bias") {
        return true;
    }
    for word in words(leaf) {
        match word.as_str() {
            "sample" | "class" | "edge" | "pos" | "loss" => return false,
            "weight" | "weights" | "bias" | "biases" | "kernel" | "w" | "coef" | "coefs" | "lora" | "qweight"
            | "theta" => found = true,
            _ => {}
        }
    }
    found
}

pub fn is_model_key(key: &str) -> bool {
    let is_known = |word: Text| matches!(&*word, "model" | "net" | "network" | "module" | "params" | "parameters");
    key == "state_dict" || words(key).any(is_known)
}

/// `ema`, `model_ema` or `state_dict_ema` in the first two parts of a name. Further down it names a kind of layer.
fn is_average(name: &str) -> bool {
    let is_key =
        |key: &str| key.as_bytes().split(|&byte| byte == b'_').any(|word| matches!(word, b"ema" | b"EMA" | b"swa"));
    let first = top(name);
    is_key(first)
        || (first.ends_with("state_dict") && name.get(first.len() + 1..).is_some_and(|rest| is_key(top(rest))))
}

fn is_buffer(tensor: &Tensor) -> bool {
    match leaf(name_of(tensor)) {
        "weight" => false,
        // GPT-2's causal mask.
        "bias" => tensor
            .shape
            .as_ref()
            .is_some_and(|shape| matches!(shape[..], [1, 1, rows, columns] if rows == columns && rows > 1)),
        "running_mean" | "running_var" | "moving_mean" | "moving_variance" | "_mean" | "_variance" | "inv_freq"
        | "masked_bias" | "attn_mask" | "causal_mask" | "final_logits_bias" | "cos_cached" | "sin_cached"
        | "freqs_cis" | "_float_tensor" | "weight_u" | "classes_" | "n_iter_" => true,
        // torch's observers and spectral norm.
        "min_val" | "max_val" | "eps" | "histogram" | "fake_quant_enabled" | "observer_enabled" | "_u" => true,
        // Averaged codebooks, the weights of losses, and fixed tables in transformers.
        "inited"
        | "cluster_size"
        | "cluster_usage"
        | "embed_avg"
        | "embed_sum"
        | "empty_weight"
        | "pos_weight"
        | "layer_scalar"
        | "inv_timescales"
        | "num_points_scale"
        | "n_points_scale"
        | "slope_rate"
        | "query_decay"
        | "key_decay"
        | "diagonal_decay"
        | "dft_mat_hidden"
        | "dft_mat_seq"
        | "relative_coords_table" => true,
        // Counters, indexes and masks: nothing of these types is trained.
        _ => matches!(tensor.dtype.as_deref(), Some("int64" | "bool")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn roles(names: &str, is_wrapped: bool) -> String {
        let mut tensors: Vec<_> =
            names.split(' ').map(|name| Tensor { name: Some(name.into()), ..Tensor::default() }).collect();
        assign(&mut tensors, is_wrapped);
        tensors.into_iter().filter_map(|tensor| tensor.role.map(Role::name)).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn only_a_wrapped_checkpoint_has_keys_that_are_no_part_of_the_model() {
        assert_eq!(roles("cls_token head.weight bn.running_var", false), "parameter parameter buffer");
        assert_eq!(roles("observer.min_val codebook.embed_avg norm.scale", false), "buffer buffer parameter");
        assert_eq!(roles("net.cls_token net.head.weight best_loss", true), "parameter parameter other");
        assert_eq!(roles("state_dict.weight best_state_dict.weight", true), "parameter other");
        assert_eq!(roles("best_state_dict.weight", true), "parameter");
    }

    #[test]
    fn averaged_weights_count_only_where_there_are_no_others() {
        assert_eq!(roles("model.weight model_ema.weight model.ema.weight", true), "parameter ema parameter");
        assert_eq!(roles("ema.fc.weight ema.bn.running_mean", true), "parameter buffer");
        assert_eq!(roles("schema.weight fc.weight", false), "parameter parameter");
    }
}
