//! Which names stand for optimizer state. A reader also marks what a file's structure shows to be such state.

/// What Paddle's optimizers append to a parameter's name, before a number.
const PADDLE_ACCUMULATORS: &str = "_moment _moment1 _moment2 _moment2_max _beta1_pow_acc _beta2_pow_acc _velocity \
    _inf_norm _momentum _mean_square _mean_grad _avg_squared_grad _avg_squared_update";
/// What TensorFlow 1's optimizers call their variables, perhaps before a number: `dense/kernel/Adam_1`.
const TENSORFLOW_SLOTS: &str = "Adam Adadelta Adagrad Ftrl Momentum RMSProp adam_m adam_v beta1_power beta2_power";

/// A key under which trainers save the state: `optimizer`, `optim_states`, `optimizer_G`, but not `optimizer_head`.
pub fn is_key(key: &[u8]) -> bool {
    let key = key.strip_prefix(b"last_").unwrap_or(key);
    let Some(rest) = key.strip_prefix(b"optimizer").or_else(|| key.strip_prefix(b"optim")) else { return false };
    rest.split(|&byte| byte == b'_').all(|word| {
        word.len() <= 1
            || word.iter().all(u8::is_ascii_digit)
            || matches!(word, b"state" | b"states" | b"dict" | b"dicts" | b"weights" | b"history")
    })
}

/// For the formats that store one flat name for each tensor.
pub fn is_state(format: &str, name: &str) -> bool {
    let is_below_key = |separator| name.rsplit(separator).skip(1).any(|part: &str| is_key(part.as_bytes()));
    let top_is_key = || name.split_once('/').is_some_and(|(top, _)| is_key(top.as_bytes()));
    match format {
        "torch_distributed" => is_below_key('.'),
        "paddle_distributed" => is_below_key('.') || is_state("paddle_checkpoint", name),
        "keras" | "hdf5" => top_is_key() || name.starts_with("metrics/"),
        "saved_model" | "tf_checkpoint" => {
            let last = name.rsplit('/').next().unwrap_or(name).trim_end_matches(|c: char| c.is_ascii_digit());
            top_is_key()
                || name.contains("keras_api/metrics/")
                || name.contains("/.OPTIMIZER_SLOT/")
                || TENSORFLOW_SLOTS.split(' ').any(|slot| slot == last.trim_end_matches('_'))
        }
        // `linear_0.w_0_moment1_0`
        "paddle_checkpoint" => name.rsplit_once('_').is_some_and(|(rest, number)| {
            number.parse::<u32>().is_ok() && PADDLE_ACCUMULATORS.split(' ').any(|suffix| rest.ends_with(suffix))
        }),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_module_named_after_the_optimizer_is_no_state() {
        for key in
            ["optimizer", "optimizers", "optimizer_G", "optimizer_10", "optim_state_dict", "last_optimizer_state"]
        {
            assert!(is_key(key.as_bytes()), "{key}");
            assert!(is_state("torch_distributed", &format!("app.{key}.state.0.exp_avg")), "{key}");
        }
        for key in ["optimizer_head", "optimized", "optimal", "optimizer.weight"] {
            assert!(!is_key(key.as_bytes()), "{key}");
        }
        assert!(!is_state("torch_distributed", "model.optimizer_head.weight"));
        assert!(!is_state("keras", "optimizer_head/kernel"));
    }
}
