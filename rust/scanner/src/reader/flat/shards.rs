//! Models in several files: `model-00001-of-00003.safetensors`, and the index that says which tensor is where.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashSet, HashSetExt};
use jiter::Jiter;
use serde::de::IgnoredAny;

use super::grouped;
use super::json::{Parsed, object};
use crate::error::damaged;
use crate::formats::{SAFETENSORS, TORCH_CHECKPOINT};
use crate::reader::folder::Folder;
use crate::reader::guarded;
use crate::text::Text;
use crate::{Error, Model, Result, Source, has_model_suffix, memory};

const USUAL_INDEX: &str = "model.safetensors.index.json";
/// An index takes about this many times its bytes in memory.
const GROWTH: u64 = 4;

/// The tensors of each shard. JSON of another kind has none.
pub struct Index {
    shards: BTreeMap<Text, Vec<Text>>,
    is_corrupt: bool,
}

impl Index {
    pub fn read(source: &Source) -> Result<Self> {
        guarded(|| {
            let bytes = source.read_all()?;
            memory::reserve(source.size() * GROWTH)?;
            Ok(match weight_map(&bytes) {
                Ok(shards) => Self { shards, is_corrupt: false },
                Err(_) => {
                    Self { shards: BTreeMap::new(), is_corrupt: serde_json::from_slice::<IgnoredAny>(&bytes).is_err() }
                }
            })
        })
    }
}

fn weight_map(bytes: &[u8]) -> Parsed<BTreeMap<Text, Vec<Text>>> {
    let (mut shards, mut json) = (BTreeMap::<Text, Vec<Text>>::new(), Jiter::new(bytes));
    object(&mut json, |key, json| match key.as_str() {
        "weight_map" => object(json, |tensor, json| {
            let shard = json.next_str()?;
            match shards.get_mut(shard) {
                Some(tensors) => tensors.push(tensor),
                None => _ = shards.insert(shard.into(), vec![tensor]),
            }
            Ok(())
        }),
        _ => Ok(json.next_skip()?),
    })?;
    json.finish()?;
    Ok(shards)
}

/// An index is no model. It stands for one that is incomplete, unless a shard claims it and says so itself.
pub fn read_index(source: &Source, name: &str, folder: Option<&mut Folder>, model: &mut Model) -> Result<()> {
    let Model { format, framework, .. } =
        if name.contains(".safetensors.") { SAFETENSORS } else { TORCH_CHECKPOINT }.model();
    (model.format, model.framework) = (format, framework);
    let index =
        folder.as_ref().map_or_else(|| Index::read(source).map(Into::into), |it| it.parse_index(name, source))?;
    if index.is_corrupt {
        return Err(damaged!("the shard index is truncated or corrupt: it is not JSON"));
    }
    let Some(folder) = folder.filter(|_| !index.shards.is_empty()) else { return Ok(()) };
    let names = folder.names("")?;
    let mut weights = names.iter().filter(|name| has_model_suffix(name)).peekable();
    // A download of `*.json` and `*.safetensors` brings along the index of the same weights as pickles.
    if weights.peek().is_none() || weights.any(|name| index.shards.contains_key(name)) {
        require(folder, index.shards.keys())?;
    }
    Ok(())
}

/// Hold a safetensors file against the index that lists it, or else against the number in its name.
pub fn check_against_index(name: &str, folder: &mut Folder, model: &mut Model) -> Result<()> {
    let mut candidates = vec![USUAL_INDEX.to_owned()];
    if let Some(Numbered { stem, variant, .. }) = Numbered::of(name) {
        let own =
            [format!("{stem}.safetensors.index{variant}.json"), format!("{stem}{variant}.safetensors.index.json")];
        candidates.splice(..0, own);
        candidates.dedup();
    }
    for candidate in candidates {
        let Some(index) = folder.index(&candidate)? else { continue };
        let Some(placed) = index.shards.get(name) else { continue };
        folder.claims.push(candidate.as_str().into());
        model.note("shard_index", &candidate);
        model.note("shard_count", &index.shards.len().to_string());
        let mut present = HashSet::with_capacity(model.tensors.len());
        present.extend(model.tensors.iter().filter_map(|tensor| tensor.name.as_ref()));
        if let Some(lacking) = first_of(placed.iter().filter(|tensor| !present.contains(tensor)).collect()) {
            return Err(Error::WrongCompanion(format!(
                "it lacks the tensor {lacking}, which {candidate} places in it"
            )));
        }
        return require(folder, index.shards.keys());
    }
    check_numbering(name, folder, model)
}

/// A file that is called one of three needs the other two.
pub fn check_numbering(name: &str, folder: &mut Folder, model: &mut Model) -> Result<()> {
    let Some(Numbered { stem, count, after, .. }) = Numbered::of(name) else { return Ok(()) };
    model.note("shard_count", &count.to_string());
    let shard = |number: u32| compact_str::format_compact!("{stem}-{number:05}{after}");
    // A few writers count from 0.
    let first = u32::from(folder.open(&shard(0))?.is_none());
    require(folder, (first..first + count).map(shard).collect::<Vec<_>>().iter())
}

/// `{stem}-00001-of-{count}{variant}.{suffix}`.
struct Numbered<'a> {
    stem: &'a str,
    count: u32,
    /// Empty, or such as `.fp16`.
    variant: &'a str,
    /// All that follows the shard's own number.
    after: &'a str,
}

impl<'a> Numbered<'a> {
    fn of(name: &'a str) -> Option<Self> {
        let are_digits =
            |text: &str, most| (5..=most).contains(&text.len()) && text.bytes().all(|it| it.is_ascii_digit());
        name.rmatch_indices("-of-").find_map(|(at, word)| {
            let (stem, number) = name[..at].rsplit_once('-')?;
            let (rest, suffix) = name[at + word.len()..].rsplit_once('.')?;
            let (count, variant) = rest.split_at(rest.find('.').unwrap_or(rest.len()));
            let fits = !stem.is_empty() && !suffix.is_empty() && variant.rfind('.').unwrap_or(0) == 0;
            let count = count.parse().ok().filter(|_| fits && are_digits(number, 5) && are_digits(count, 6))?;
            Some(Self { stem, count, variant, after: &name[at..] })
        })
    }
}

/// One listing answers for all the shards, where opening each from each would cost their number squared.
fn require<'a>(folder: &mut Folder, shards: impl Iterator<Item = &'a Text>) -> Result<()> {
    let (mut missing, mut listed) = (BTreeSet::new(), None);
    for shard in shards {
        let suffix = shard.rfind('.').map_or("", |dot| &shard[dot..]);
        let names = match listed.take() {
            Some((watched, names)) if watched == suffix => names,
            _ => folder.names(suffix)?,
        };
        if names.binary_search(shard).is_err() && !(shard.contains('/') && folder.open(shard)?.is_some()) {
            missing.insert(shard);
        }
        listed = Some((suffix, names));
    }
    let incomplete = |shard| Error::MissingCompanion(format!("the model is incomplete: its shard {shard} is missing"));
    first_of(missing).map(incomplete).map_or(Ok(()), Err)
}

fn first_of(names: BTreeSet<&Text>) -> Option<String> {
    let first = names.first()?;
    Some(if names.len() == 1 { first.to_string() } else { format!("{first} (and {} more)", grouped(names.len() - 1)) })
}
