//! Where a file's bytes go. A reader may state some sections; the rest follow from the members, tensors and waste.

use foldhash::HashSet;

use crate::rows::model::{Model, Section, Status, Tensor};

const WEIGHTS: &str = "weights";
const WASTED_WEIGHTS: [&str; 3] = ["duplicate-weights", "unused-weights", "bundled-inputs"];

impl Model {
    /// `own_tensors`, for a model of several files, is how many of its first tensors lie in this one, besides
    /// those whose storage is an offset in it.
    pub fn complete_sections(&mut self, file_size: u64, own_tensors: Option<usize>) {
        let (stated, mut left) = (std::mem::take(&mut self.sections), file_size);
        let mut sections: Vec<Section> = Vec::new();
        // No part is taken at its word: tensors may be compressed, sparse or overlapping.
        let mut add = |kind: &str, size: u64| {
            let size_bytes = size.min(left);
            left -= size_bytes;
            match sections.iter_mut().find(|section| section.kind == kind) {
                Some(section) => section.size_bytes += size_bytes,
                None if size_bytes > 0 => sections.push(Section { kind: kind.into(), size_bytes }),
                None => {}
            }
        };
        if self.status == Status::Ok {
            let has_graph = !self.graphs.is_empty();
            for member in &self.members {
                purpose(&member.name, has_graph).inspect(|kind| add(kind, member.compressed_bytes));
            }
            let (weights, others): (Vec<_>, Vec<_>) = stated.iter().partition(|section| section.kind == WEIGHTS);
            others.iter().for_each(|section| add(&section.kind, section.size_bytes));
            let is_own = |(place, tensor): &(usize, &Tensor)| {
                own_tensors.is_none_or(|count| *place < count || tensor.storage.iter().any(|it| it.starts_with('@')))
            };
            let own = || self.tensors.iter().enumerate().filter(is_own).map(|(_, tensor)| tensor);
            let mut weights = match (weights.first(), self.weight_bytes) {
                (Some(stated), _) => stated.size_bytes,
                (None, Some(total)) if own_tensors.is_none() => total as u64,
                (None, _) => stored_bytes(own().filter(|tensor| !tensor.optimizer_state)),
            };
            for row in self.waste.iter().filter(|row| WASTED_WEIGHTS.contains(&row.kind.as_str())) {
                let size = (row.size_bytes.unwrap_or(0) as u64).min(weights);
                weights -= size;
                add(&row.kind, size);
            }
            add(WEIGHTS, weights);
            add("training-state", stored_bytes(own().filter(|tensor| tensor.optimizer_state)));
            if !self.operators.is_empty() && self.members.is_empty() && others.is_empty() {
                add("graph", u64::MAX);
            }
        } else {
            self.waste.clear();
        }
        add("other", u64::MAX);
        self.sections = sections;
    }
}

/// Of a member of torch's or ExecuTorch's zips.
fn purpose(name: &str, has_graph: bool) -> Option<&'static str> {
    let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    if !has_graph || name.starts_with("extra") {
        None
    } else if has(&["debug_pkl", "debug_map", "debug_handle", "delegate_map", "num_outs_map"]) {
        Some("debug")
    } else if name.starts_with("code/") || name.starts_with("models/") {
        Some("graph")
    } else if has(&["sample_inputs", "example_inputs", "representative_inputs", "reference_outputs"]) {
        Some("bundled-inputs")
    } else {
        ["data.pkl", "constants.pkl", "bytecode.pkl", "model.json", "serialized_exported_program.json", "config.json"]
            .contains(&name)
            .then_some("graph")
    }
}

fn stored_bytes<'a>(tensors: impl Iterator<Item = &'a Tensor>) -> u64 {
    let mut seen = HashSet::default();
    let once = tensors.filter(|tensor| tensor.storage.as_ref().is_none_or(|storage| seen.insert(storage)));
    once.fold(0, |sum, tensor| sum.saturating_add(tensor.storage_bytes.or(tensor.size_bytes).unwrap_or(0) as u64))
}
