//! A file that `torch.save` wrote before 1.6.

use crate::formats::TORCH_LEGACY;
use crate::pickle::legacy::{Legacy, STREAMS};
use crate::pickle::weights::Weights;
use crate::{Model, Result, Source};

pub fn read(source: &Source, model: &mut Model) -> Result<()> {
    *model = TORCH_LEGACY.model();
    let legacy = Legacy::new(source);
    for (name, pickle) in STREAMS.iter().zip(&legacy.pickles) {
        pickle.report(Some(name), model);
    }
    model.format_version = legacy.pickles.get(1).and_then(|protocol| protocol.label(protocol.root().ok()?));
    let (object, _) = legacy.content()?;
    Weights::inline(object, model)?.list(object.root()?, "", model)?;
    let positions = legacy.storages()?.into_iter().map(|(storage, bytes)| (storage.key, bytes.position()));
    model.places.storages.extend(positions);
    Ok(())
}
