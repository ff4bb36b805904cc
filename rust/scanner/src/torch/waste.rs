//! What a TorchScript or lite model should not hold. Python's `formats/analysis` does the same for decoded graphs.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::archive::Archive;
use super::flow::{Call, Flow, Item, Reach, is_module};
use crate::io::zip::Entry;
use crate::pickle::{Pickle, Value};
use crate::rows::model::{Section, Tensor, Waste};
use crate::text::{Text, escape};
use crate::{Model, Result};

/// Smaller tensors cost little, and are often alike.
const LARGE_BYTES: u64 = 4096;
const BUNDLED: &str = "_bundled_inputs_deflated";
const FAKE_QUANTIZATION: [&str; 2] = ["fused_moving_avg_obs_", "fake_quantize_"];
/// Parts of the names of the operators that have a training mode.
const HAVE_MODES: [&str; 6] = ["dropout", "batch_norm", "lstm", "gru", "rnn_", "scaled_dot_product"];

pub fn find(archive: &Archive, data: &Pickle, model: &mut Model) -> Result<()> {
    let mut found = Vec::new();
    for operator in model.operators.iter().filter(|it| FAKE_QUANTIZATION.iter().any(|part| it.name.contains(part))) {
        let (graph, calls) = (operator.graph.clone(), Some(operator.count));
        found.push(Waste { graph, calls, ..row("fake-quantization", &operator.name, None) });
    }
    let mut counted = HashSet::default();
    let bundled = model.tensors.iter().filter(|it| name(it).starts_with(BUNDLED) && counted.insert(storage(it)));
    let bundled: i64 = bundled.filter_map(|tensor| tensor.storage_bytes).sum();
    found.extend((bundled > 0).then(|| row("bundled-inputs", BUNDLED, Some(bundled))));

    let root = data.root()?;
    let in_modules: Vec<_> = model.tensors.iter().filter(|it| is_large(it) && is_in_module(data, root, it)).collect();
    let mut is_complete = true;
    if !in_modules.is_empty() || model.operators.iter().any(|it| HAVE_MODES.iter().any(|part| it.name.contains(part))) {
        let files = code_files(archive)?;
        let mut flow = Flow::new(&files, data);
        let has_forward = model.graphs.iter().any(|graph| graph.name == "forward");
        for method in model.graphs.iter().filter(|graph| !graph.name.ends_with("state__")) {
            let is_entry = method.name == "forward" || !has_forward;
            flow.run(root, &method.name, if is_entry { Reach::Always } else { Reach::Never });
        }
        is_complete = flow.is_complete() && !flow.escaped.contains("");
        let is_final = model.bytecode_version.is_some() || model.mobile_optimized == Some(true);
        found.extend(wasted_calls(&flow.calls, is_final));
        let has_hooks = model.metadata.iter().any(|it| it.key == "script_syntax" && it.value.ends_with("hooks__"));
        if is_complete && has_forward && !has_hooks {
            let used: HashSet<_> = model.tensors.iter().filter(|it| is_read(&flow, name(it))).map(storage).collect();
            let unused = in_modules.iter().filter(|it| !used.contains(storage(it)) && counted.insert(storage(it)));
            found.extend(unused.map(|tensor| row("unused-weights", name(tensor), tensor.storage_bytes)));
        }
    }

    let stored = || storages(archive);
    let others = stored().filter(|(name, entry)| entry.size >= LARGE_BYTES && !counted.contains(name));
    found.extend(duplicates(archive, others, &model.tensors)?);
    let size_bytes = stored().fold(0, |sum, (_, entry)| entry.compressed_size.saturating_add(sum));
    model.sections.push(Section { kind: "weights".into(), size_bytes });
    model.waste = found;
    if !is_complete {
        model.note("not_analyzed", "its code is stripped, or cannot be followed");
    }
    Ok(())
}

fn wasted_calls(calls: &[Call], is_final: bool) -> impl Iterator<Item = Waste> {
    let mut counts = BTreeMap::new();
    for call in calls.iter().filter(|call| call.reach != Reach::Never) {
        let mut count = |kind, cause| *counts.entry((kind, call.operator, &*call.module, cause)).or_insert(0) += 1;
        // Scripted attention passes a literal True, in a branch that only training reaches.
        match training_flag(call) {
            Some(Item::Training) => count("training-mode", Some("attribute")),
            Some(Item::Bool(true)) if call.reach == Reach::Always => count("training-mode", None),
            _ => {}
        }
        if let (true, b"torch.batch_norm", [Item::Result(source), ..]) = (is_final, call.operator, &call.arguments[..])
            && is_convolution(calls[*source].operator)
            && calls[*source].uses == 1
        {
            count("unfolded-batch-norm", None);
        }
    }
    counts.into_iter().map(|((kind, operator, module, cause), calls)| Waste {
        calls: Some(calls),
        source: Some(module.clone()).filter(|path| !path.is_empty()),
        cause: cause.map(Text::from),
        ..row(kind, &escape(operator).replace("torch.", "aten::"), None)
    })
}

fn training_flag<'a>(call: &Call<'a>) -> Option<Item<'a>> {
    let argument = |position: usize| call.arguments.get(position).cloned();
    let dropping = |share: usize| argument(share + 1).filter(|_| argument(share) != Some(Item::Number(0.0)));
    let name = call.operator.strip_prefix(b"torch.")?;
    match name.strip_suffix(b"_").unwrap_or(name) {
        b"batch_norm" => argument(5),
        b"lstm" | b"gru" | b"rnn_tanh" | b"rnn_relu" if argument(4) != Some(Item::Number(1.0)) => {
            // The form for packed sequences has one more argument before these.
            dropping(if matches!(argument(3), Some(Item::Bool(_))) { 5 } else { 6 })
        }
        b"scaled_dot_product_attention" => Some(Item::Bool(matches!(argument(4)?, Item::Number(share) if share > 0.0))),
        name if name.ends_with(b"dropout") => dropping(1),
        _ => None,
    }
}

fn is_convolution(operator: &[u8]) -> bool {
    matches!(operator, b"torch._convolution" | b"torch.conv2d" | b"torch.conv3d" | b"ops.prepacked.conv2d_clamp_run")
}

/// An attribute of the root that is no module may be there for the app to read.
fn is_in_module(data: &Pickle, root: Value, tensor: &Tensor) -> bool {
    let owner = name(tensor).split_once('.').and_then(|(first, _)| data.get(data.object(root)?.state, first));
    owner.is_some_and(|owner| is_module(data, owner))
}

fn is_read(flow: &Flow, name: &str) -> bool {
    let mut paths = name.match_indices('.').map(|(at, _)| &name[..at]);
    name.starts_with("CONSTANTS.") || flow.read.contains(name) || paths.any(|path| flow.escaped.contains(path))
}

/// Storages with equal CRCs. Vectors, zeroed caches and masks are alike without being copies.
fn duplicates<'a>(
    archive: &Archive,
    stored: impl Iterator<Item = (&'a str, &'a Entry)>,
    tensors: &[Tensor],
) -> Result<Vec<Waste>> {
    let (mut firsts, mut found) = (HashMap::default(), Vec::new());
    let mut views = HashMap::default();
    for (member, entry) in stored.filter(|(_, entry)| entry.crc32 != 0) {
        let first = *firsts.entry((entry.size, entry.crc32)).or_insert(member);
        if first == member {
            continue;
        }
        if views.is_empty() {
            views.extend(tensors.iter().rev().map(|tensor| (storage(tensor), tensor)));
        }
        let shape = views.get(member).or(views.get(first)).and_then(|tensor| tensor.shape.as_ref());
        if shape.is_some_and(|shape| shape.iter().filter(|&&size| size > 1).count() < 2) {
            continue;
        }
        if archive.zip.open(entry)?.peek(entry.size / 2, 256)?.iter().collect::<HashSet<_>>().len() >= 8 {
            let label = |member: &'a str| views.get(member).map_or(member, |tensor| name(tensor));
            let copy = row("duplicate-weights", label(member), Some(entry.size as i64));
            found.push(Waste { cause: Some(label(first).into()), ..copy });
        }
    }
    Ok(found)
}

/// Those that only the bytecode refers to have no row in `tensors`.
fn storages<'a>(archive: &Archive<'a>) -> impl Iterator<Item = (&'a str, &'a Entry)> {
    let top_folder = archive.top_folder;
    let named = archive.zip.entries().iter().filter_map(move |it| Some((it.name.strip_prefix(top_folder)?, it)));
    named.filter(|(name, _)| ["data/", "constants/", "bytecode/"].iter().any(|folder| name.starts_with(folder)))
}

fn code_files(archive: &Archive) -> Result<HashMap<String, Vec<u8>>> {
    let files =
        archive.members().filter_map(|(name, _)| Some((name, name.strip_prefix("code/")?.strip_suffix(".py")?)));
    files.map(|(name, module)| Ok((module.replace('/', "."), archive.read(name)?.read_all()?.into_owned()))).collect()
}

fn row(kind: &str, name: &str, size_bytes: Option<i64>) -> Waste {
    Waste { kind: kind.into(), name: name.into(), size_bytes, ..Waste::default() }
}

fn is_large(tensor: &Tensor) -> bool {
    tensor.storage_bytes >= Some(LARGE_BYTES as i64)
}

fn name(tensor: &Tensor) -> &str {
    tensor.name.as_deref().unwrap_or_default()
}

fn storage(tensor: &Tensor) -> &str {
    tensor.storage.as_deref().unwrap_or_default()
}
