//! Hugging Face caches: `models--org--name/snapshots/<revision>/<file>` is a link to a file in `blobs/`.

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

pub(crate) fn is_in_snapshot(path: &str) -> bool {
    find(path, "/snapshots/").is_some()
}

/// Blobs lie in their repository's folder, or in one that the cache's repositories share.
pub(crate) fn is_blob(path: &str) -> bool {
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
