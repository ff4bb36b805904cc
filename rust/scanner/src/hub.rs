//! Hugging Face caches: `models--org--name/snapshots/<revision>/<file>` is a link to a file in `blobs/`.

use foldhash::HashMap;

use crate::crawl::Stamp;

/// Where a file in a snapshot comes from, as keys and values of `metadata`.
pub fn origin(path: &str) -> Vec<(&'static str, String)> {
    let Some((kind, repository, revision)) = find(path, "/snapshots/") else { return Vec::new() };
    let kind = if kind == "models" { String::new() } else { format!("{kind}/") };
    vec![("hf_repository", kind + &repository.replace("--", "/")), ("hf_revision", revision.into())]
}

/// Why a file that the cache keeps for its own purposes is no model, whatever it starts with or is called.
pub(crate) fn bookkeeping(path: &str) -> Option<&'static str> {
    if find(path, "/.no_exist/").is_some() {
        Some("a Hugging Face cache's note that the repository has no such file")
    } else if path.ends_with(".incomplete") && (is_blob(path) || path.contains("/.cache/huggingface/")) {
        Some("an unfinished download from Hugging Face")
    } else {
        None
    }
}

/// The names that snapshots give to files.
#[derive(Default)]
pub(crate) struct Snapshots<'a>(HashMap<Identity, &'a str>);

type Identity = (u64, i64, u64);

impl<'a> Snapshots<'a> {
    pub fn new(files: impl Iterator<Item = (&'a str, Option<Stamp>)>) -> Self {
        let mut names = HashMap::default();
        for (path, stamp) in files {
            if let (Some(stamp), Some(_)) = (stamp, find(path, "/snapshots/")) {
                let first = names.entry(identity(path, stamp)).or_insert(path);
                *first = path.min(first);
            }
        }
        Self(names)
    }

    /// A blob's first name in a snapshot. A blob that has none is a file like any other.
    pub fn name_of(&self, path: &str, stamp: Option<Stamp>) -> Option<&'a str> {
        let name = self.0.get(&identity(path, stamp?))?;
        (is_blob(path) && find(path, "/snapshots/").is_none()).then_some(name)
    }
}

/// An upload follows the links, so in an object store a blob and its name share only their size and ETag.
fn identity(path: &str, stamp: Stamp) -> Identity {
    (stamp.size, stamp.changed, if path.starts_with('/') { stamp.node } else { 0 })
}

/// Blobs lie in their repository's folder, or in one that the cache's repositories share.
fn is_blob(path: &str) -> bool {
    path.contains("/blobs/")
}

/// The kind and name of the repository whose `folder` holds a path, and the revision.
fn find<'a>(path: &'a str, folder: &str) -> Option<(&'a str, &'a str, &'a str)> {
    if !path.contains("s--") {
        return None;
    }
    path.match_indices(folder).find_map(|(at, _)| {
        let (kind, repository) = path[..at].rsplit('/').next()?.split_once("--")?;
        let (revision, _) = path[at + folder.len()..].split_once('/')?;
        matches!(kind, "models" | "datasets" | "spaces").then_some((kind, repository, revision))
    })
}
