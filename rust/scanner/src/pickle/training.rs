//! What a checkpoint says of its training. Only numbers under known keys are kept, and the name of the model's class.

use super::{Known, Pickle, Value};
use crate::Model;
use crate::rows::describe::{MODEL, TRAINING_STATE, is_model_class};
use crate::rows::roles::is_model_key;

const EPOCHS: &[&str] = &["epoch", "current_epoch"];
const STEPS: &[&str] = &["global_step", "global_steps", "step", "iteration", "iter", "iter_num", "num_updates"];
const RATES: &[&str] = &["learning_rate", "lr", "lr0", "base_lr"];
const ARGUMENTS: &[&str] = &["hyper_parameters", "hparams", "args", "train_args", "config", "cfg", "opt"];

/// What `state_dict` gives for an optimizer, a scheduler and a gradient scaler, and what trainers save of their RNGs.
fn is_state_key(key: &[u8]) -> bool {
    matches!(key, b"param_groups" | b"last_epoch" | b"_growth_tracker" | b"LR_Scheduler")
        || matches!(key, b"random_state" | b"rng_state" | b"torch_manual_seed" | b"cpu")
}

pub fn describe(pickle: &Pickle, root: Value, model: &mut Model) {
    let fields = |value| match pickle.object(value) {
        Some(object) if object.entries.is_empty() => object.state,
        _ => value,
    };
    let top = fields(root);
    // A checkpoint has a few keys, and a `state_dict` or a table has thousands.
    let entries = Some(pickle.entries(top)).filter(|entries| entries.len() <= 1000).unwrap_or_default();
    let values = || entries.iter().skip(1).step_by(2).copied();
    let class = |value| pickle.object(value).map(|_| pickle.type_name(value)).filter(|class| is_model_class(class));
    let root_type = pickle.type_name(root);
    let is_arguments = ["Arguments", "Namespace", "Config"].iter().any(|end| root_type.ends_with(end))
        && pickle.get(top, "learning_rate").is_some();
    let is_dict = top == root && !entries.is_empty();
    if is_arguments || (is_dict && entries.iter().step_by(2).any(|&key| is_state_key(pickle.text(key)))) {
        model.kind = Some(TRAINING_STATE);
    } else if pickle.object(root).is_some_and(|state_dict| pickle.get(state_dict.state, "_metadata").is_some())
        && root_type == "collections.OrderedDict"
    {
        model.kind = Some(MODEL);
    }
    // Nothing more is to be found in a plain `state_dict`.
    let is_tensor = |value| pickle.call(pickle.unwrapped(value), Known::Tensor).is_some();
    let entries = if values().all(is_tensor) { &[] } else { entries };
    let keyed = entries.chunks_exact(2).filter(|entry| is_dict && pickle.object(entry[1]).is_some());
    let is_wanted = |key| str::from_utf8(pickle.text(key)).is_ok_and(|key| key == "ema" || is_model_key(key));
    let inner = keyed.filter(|entry| pickle.tensor(entry[1]).is_none() && is_wanted(entry[0]));
    let found = class(root).or_else(|| inner.into_iter().find_map(|entry| class(entry[1])));
    model.architecture = found.filter(|_| !is_arguments).and_then(|class| class.rsplit('.').next().map(Into::into));
    model.is_wrapped = is_dict && values().any(|value| !pickle.entries(fields(value)).is_empty());
    if entries.is_empty() {
        return;
    }

    let number = |dict, keys: &[&str]| {
        keys.iter()
            .find_map(|key| match pickle.get(dict, key)? {
                Value::Int(number) => Some(number as f64),
                Value::Float(bits) => Some(f64::from_bits(bits)),
                _ => None,
            })
            .filter(|number| number.is_finite() && *number >= 0.0)
    };
    let progress = |keys| number(top, keys).or_else(|| number(pickle.get(top, "meta")?, keys));
    model.epoch = progress(EPOCHS);
    model.step = progress(STEPS).map(|step| step as i64);

    let optimizers = values().flat_map(|value| [value, pickle.items(value).first().copied().unwrap_or_default()]);
    let groups = std::iter::once(top).chain(optimizers).filter(|&dict| pickle.entries(dict).len() <= 64);
    let group =
        groups.filter_map(|optimizer| pickle.items(pickle.get(optimizer, "param_groups")?).first().copied()).next();
    let configured = ARGUMENTS.iter().find_map(|key| number(fields(pickle.get(top, key)?), RATES));
    // A scheduler keeps the configured rate beside the one that it changes.
    model.learning_rate =
        configured.or_else(|| number(group?, &["max_lr", "initial_lr", "lr"])).or_else(|| number(top, RATES));
}
