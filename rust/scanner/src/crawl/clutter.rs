//! What a crawl leaves out by default: places that hold other copies of the models, or nobody's models.

use super::split;
use super::walk::Obstacle;
use crate::formats::has_model_suffix;

/// How the note on such a path ends.
pub(super) const WAY_IN: &str = ", which --enter-all reads";

/// What the file or folder is, by its name.
pub fn kind(path: &str) -> Option<&'static str> {
    let (folder, name) = split(path);
    match name {
        ".git" | ".hg" | ".svn" => Some("version control folder"),
        "cache" | "tmp" if folder.ends_with("/.dvc/") => Some("DVC cache"),
        // NetApp and Isilon, snapper and GPFS, ZFS, Ceph, NetApp over SMB, Synology, QNAP.
        ".snapshot" | ".snapshots" | ".zfs" | ".snap" | "~snapshot" | "#snapshot" | "@Recently-Snapshot" => {
            Some("snapshot folder")
        }
        "site-packages" | "dist-packages" | "node_modules" => Some("package folder"),
        _ => is_unfinished(name).then_some("unfinished transfer"),
    }
}

pub(super) fn obstacle(kind: &str) -> Option<Box<Obstacle>> {
    Some(Obstacle::Skipped(format!("{kind}{WAY_IN}")).into())
}

/// The name that a tool gives a file or folder until it is whole.
fn is_unfinished(name: &str) -> bool {
    if name.strip_prefix("tmp-checkpoint-").is_some_and(|step| step.parse::<u64>().is_ok()) {
        return true;
    }
    let Some((stem, suffix)) = name.rsplit_once('.') else { return false };
    match suffix {
        "rsync-partial" | "~tmp~" | "crdownload" | "filepart" | "gstmp" | "_COPYING_" => true,
        "part" | "partial" | "tmp" | "temp" | "download" => has_model_suffix(stem),
        _ if suffix.starts_with("orbax-checkpoint-tmp") => true,
        // rsync writes `.model.pt.Ab12Cd`, and the AWS tools `model.pt.1a2B3c4D`, in a mix of cases.
        _ if suffix.len() == 6 => stem.starts_with('.') && has_model_suffix(stem) && !has_model_suffix(name),
        _ => {
            let has = |letters: &str| suffix.contains(|it| letters.contains(it));
            let is_random = || suffix.bytes().all(|it| it.is_ascii_hexdigit()) && has("abcdef") && has("ABCDEF");
            suffix.len() == 8 && is_random() && has_model_suffix(stem)
        }
    }
}
