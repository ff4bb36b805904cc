//! A file that is a pickle, or several end to end. Paddle's checkpoints are such files.

use compact_str::ToCompactString;
use foldhash::HashMap;

use crate::error::refused;
use crate::formats::{PADDLE_CHECKPOINT, PICKLE, has_suffix};
use crate::pickle::Pickle;
use crate::pickle::weights::Weights;
use crate::{Error, Model, Result, Source, limits};

const PADDLE_MARKER: &str = "StructuredToParameterName@@";

pub fn starts_with_protocol(head: &[u8]) -> bool {
    matches!(head, [0x80, 2..=5, ..])
}

/// The pickles that follow the first, as repeated calls of `pickle.dump` leave them.
pub fn following(source: &Source, first: &Pickle) -> impl Iterator<Item = Pickle> {
    let mut rest = first.root().and_then(|_| source.skip(first.size)).ok();
    std::iter::from_fn(move || {
        let here = rest.take().filter(|rest| rest.peek(0, 2).is_ok_and(|head| starts_with_protocol(&head)))?;
        let pickle = Pickle::read(&here);
        rest = pickle.root().and_then(|_| here.skip(pickle.size)).ok();
        Some(pickle)
    })
}

pub fn stream_name(index: usize) -> String {
    format!("stream{}", index + 1)
}

pub fn read(source: &Source, first: &Pickle, name: &str, model: &mut Model) -> Result<()> {
    let from_paddle =
        PADDLE_CHECKPOINT.names(name) || first.root().is_ok_and(|root| first.get(root, PADDLE_MARKER).is_some());
    if from_paddle {
        *model = PADDLE_CHECKPOINT.model();
    } else {
        *model = PICKLE.model();
        model.format_version = (first.protocol >= 2).then(|| first.protocol.to_compact_string());
        model.producer_version =
            (first.objects().iter()).find_map(|estimator| first.label(first.get(estimator.state, "_sklearn_version")?));
        model.framework = model.producer_version.is_some().then(|| "sklearn".into());
    }
    read_stream(first, None, model)?;
    if first.persistent_ids().iter().any(|&id| first.storage(id).is_some()) {
        model.note("absent_weights", "unzipped");
    }
    for (index, pickle) in (1..).zip(following(source, first)) {
        if index == limits::PICKLE_STREAMS {
            return Err(refused!("it holds more than {} pickles", limits::PICKLE_STREAMS));
        }
        let name = stream_name(index);
        read_stream(&pickle, Some(&name), model).map_err(|error| error.within(&name))?;
    }
    if from_paddle {
        // Paddle stores a tied weight again for each of its names, and maps them all to one parameter.
        let names = first.get(first.root()?, PADDLE_MARKER).map(|names| first.entries(names)).unwrap_or_default();
        let parameters: HashMap<_, _> =
            names.chunks_exact(2).map(|it| (first.text(it[0]), first.text(it[1]))).collect();
        let mut storages = HashMap::default();
        for tensor in &mut model.tensors {
            if let Some(parameter) = tensor.name.as_ref().and_then(|name| parameters.get(name.as_bytes())) {
                let tied = storages.entry((parameter, tensor.shape.clone())).or_insert_with(|| tensor.storage.clone());
                tensor.storage = tied.clone();
            }
            tensor.optimizer_state |= has_suffix(name, &["pdopt"]);
            // numpy has no bfloat16, and Paddle no uint16 weights.
            if tensor.dtype.as_deref() == Some("uint16") {
                tensor.dtype = Some("bfloat16".into());
            }
        }
    }
    Ok(())
}

/// Such a pickle may still parse, but no module has a name that ends in a carriage return, and its keys have changed.
fn has_converted_lines(pickle: &Pickle) -> bool {
    let starts_so = |head: &[u8]| matches!(head, [b'(', b'd' | b'l', b'p', b'0' | b'1', b'\r', b'\n']);
    pickle.globals().first().is_some_and(|global| global.module().ends_with('\r'))
        || (pickle.protocol == 0 && pickle.source.peek(0, 6).is_ok_and(|head| starts_so(&head)))
}

fn read_stream(pickle: &Pickle, name: Option<&str>, model: &mut Model) -> Result<()> {
    pickle.report(name, model);
    if has_converted_lines(pickle) {
        return Err(Error::line_ends());
    }
    let prefix = name.map(|name| format!("{name}:")).unwrap_or_default();
    Weights::inline(pickle, model)?.list(pickle.root()?, &prefix, model)
}
