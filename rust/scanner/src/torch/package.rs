//! `torch.package`: pickles under names of the author's choosing, whose scripted modules have pickles of their own.

use super::archive::{Archive, Pickles};
use crate::pickle::{Pickle, Value};
use crate::{Model, Result};

pub const MARKER: &str = ".data/extern_modules";

pub fn read(archive: &Archive, pickles: &Pickles, model: &mut Model) -> Result<()> {
    for (member, pickle) in pickles.0.iter().filter(|(member, _)| !member.starts_with(".data/")) {
        let weights = archive.weights(member, pickle, model)?;
        weights.list_with(pickle.root()?, &format!("{member}:"), model, |name, id, model| {
            let Some(member) = scripted_module(pickle, id) else { return Ok(()) };
            let (state, dot) = (pickles.require(&member)?, if name.ends_with(':') { "" } else { "." });
            archive.weights(&member, state, model)?.list(state.root()?, &format!("{name}{dot}"), model)
        })?;
    }
    Ok(())
}

/// `("reduce_package", n, unpackage_script_module, (k,))` has its state in the member that this names.
fn scripted_module(pickle: &Pickle, id: Value) -> Option<String> {
    let &[_, _, function, args] = pickle.items(id) else { return None };
    let number = pickle.label(*pickle.items(args).first()?)?;
    (pickle.global(function)?.name() == "unpackage_script_module").then(|| format!(".data/ts_code/{number}/data.pkl"))
}
