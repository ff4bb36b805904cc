//! One file, from its bytes to its finished facts. `inspect` and a crawl both come this way, wherever the file lies.

mod checksums;
mod flat;
mod folder;
mod values;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

pub use folder::{Cache, Directory};
use serde::Deserialize;

use crate::detect::unknown::has_converted_line_ends;
use crate::error::Status;
use crate::io::archive::Archive;
use crate::settings::{self, Settings};
use crate::text::Text;
use crate::{Error, Found, Model, Result, Source, memory, scan};

pub struct File<'a> {
    pub source: Source,
    /// A path or URL; for a member of an archive, its name there.
    pub path: &'a str,
    pub archive: Option<&'a Arc<Archive>>,
}

/// What only Python can do.
pub trait Host: Sync {
    /// A file that is not on this machine's filesystems.
    fn open(&self, path: &str) -> Result<Source>;

    /// The folder of such a file, if it has one.
    fn folder(&self, path: &str) -> Result<Option<Box<dyn Directory + '_>>>;

    /// The same for all files of one crawl.
    fn cache(&self) -> &Cache;

    /// Run the decoder of the format that the file was nominated for.
    fn decode(&self, file: &File, nominated: &Model) -> Result<Facts>;
}

/// Python's `Decoded` has the same fields, but for those that are skipped.
#[derive(Default, Deserialize)]
pub struct Facts {
    pub model: Option<Model>,
    /// The model's companions. Names are relative to its folder.
    pub claims: Vec<Text>,
    /// The names and listings that the reader asked for.
    pub watched: Vec<Text>,
    /// The offset of each tensor, in a file that holds them dense and without CRCs.
    #[serde(skip)]
    pub offsets: Vec<u64>,
    /// Of a file that describes a model.
    #[serde(skip)]
    pub settings: Settings,
}

#[expect(clippy::large_enum_variant, reason = "it is unpacked at once")]
pub enum Content {
    Facts(Facts),
    /// The kind of archive that it is.
    Archive(&'static str),
}

impl File<'_> {
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or(self.path)
    }

    /// Fails only where it stays open whether the file is a model. Any other fault is the status of the model.
    pub fn read(&self, checksum: bool, host: &dyn Host) -> Result<Content> {
        let (mut facts, is_complete) = match guarded(|| scan(&self.source, self.name()))? {
            Found::Nothing => (Facts { settings: settings::read(&self.source, self.path)?, ..Facts::default() }, true),
            Found::Container(kind) => return Ok(Content::Archive(kind)),
            Found::Model(model) => (Facts::from(model), true),
            Found::Nominated(model) => {
                let facts = flat::read(self, &model, host).unwrap_or_else(|| host.decode(self, &model));
                (facts.unwrap_or_else(|error| model.failed(error).into()), false)
            }
        };
        if let Some(mut model) = facts.model.take() {
            model.compressed = self.archive.and_then(|archive| archive.is_compressed(self.path));
            if model.status == Status::Damaged && has_converted_line_ends(&self.source) {
                model = model.failed(Error::line_ends());
            }
            if checksum {
                model = checksums::add(model, self, &facts, host);
            }
            if !is_complete || model.error.is_some() {
                model.complete();
            }
            model.describe(self.name());
            let has_companions = facts.claims.iter().any(|name| name != self.name());
            model.complete_sections(self.source.size(), has_companions.then_some(facts.offsets.len()));
            facts.model = Some(model);
        }
        Ok(Content::Facts(facts))
    }

    /// The path of a companion.
    fn beside(&self, name: &str) -> String {
        [&self.path[..self.path.len() - self.name().len()], name].concat()
    }
}

impl From<Model> for Facts {
    fn from(model: Model) -> Self {
        Self { model: Some(model), ..Self::default() }
    }
}

/// Parse bytes within the memory budget. A panic costs only this file.
pub fn guarded<T>(parse: impl FnOnce() -> Result<T>) -> Result<T> {
    let panicked = |_| Err(Error::Internal("a bug in modelindex's scanner: upgrade, or report this file".into()));
    memory::taking_turns(|| catch_unwind(AssertUnwindSafe(parse))).unwrap_or_else(panicked)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_panic_is_an_internal_error() {
        assert!(matches!(super::guarded::<()>(|| panic!()), Err(crate::Error::Internal(_))));
    }
}
