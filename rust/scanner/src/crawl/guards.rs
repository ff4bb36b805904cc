//! Files that are missing from a listing may not be gone. These guards keep their rows.

use foldhash::HashMap;

use super::comparison::Comparison;
use super::ledger::{Mount, Record};
use super::walk::is_mount_point;
use super::{Scope, below};
use crate::{Error, Result};

/// Fewer missing models are an ordinary clean-up, whatever their share.
const MASS_REMOVAL: usize = 20;

/// Fails if a root is empty where the ledger knows models: that is what a lost mount looks like.
pub(super) fn refuse_empty_roots(files: &Comparison, scope: &Scope) -> Result<()> {
    for root in scope.roots.iter().filter(|root| !files.seen.iter().any(|seen| below(&seen.path, root).is_some())) {
        let models: usize = files.gone_below(root, scope).map(Record::models).sum();
        if models > 0 {
            return Err(Error::Unreadable(format!(
                "{root} is empty, but the warehouse knows {models} models there. If it is a lost mount, mount it \
                 again; if they are really gone, run `modelindex forget {root}`"
            )));
        }
    }
    Ok(())
}

/// Keep what lay on a disk that is no longer mounted. Gives the mounts to remember: `now`, and some of `before`.
pub(super) fn keep_lost_mounts(
    files: &mut Comparison,
    scope: &Scope,
    before: &[Mount],
    mut now: Vec<Mount>,
) -> Vec<Mount> {
    let mut kept = Vec::new();
    for mount in before.iter().filter(|mount| !now.contains(mount)) {
        let is_covered = scope.covers(&mount.folder);
        let roots_on_it = scope.roots.iter().filter(|root| below(root, &mount.folder).is_some());
        let mut places: Vec<_> = if is_covered { vec![&mount.folder] } else { roots_on_it.collect() };
        places.retain(|place| files.gone_below(place, scope).any(|record| record.path != **place));
        let is_lost = !places.is_empty() && !is_mount_point(&mount.point);
        if is_lost {
            let note = format!(
                "{} was a mount point and is one no longer: mount it again, or run `modelindex forget` on this folder",
                mount.point
            );
            places.into_iter().for_each(|place| files.block(place, &note));
        }
        kept.extend((is_lost || !is_covered).then(|| mount.clone()));
    }
    now.append(&mut kept);
    now.sort_unstable();
    now.dedup();
    now
}

/// The last guard, for causes that nobody foresaw: a large root does not lose most of its models unconfirmed.
pub(super) fn hold_mass_removals(files: &mut Comparison, scope: &Scope) {
    if files.matches.iter().all(Option::is_some) {
        return;
    }
    for root in &scope.roots {
        let mut arrivals: HashMap<_, usize> = HashMap::default();
        files.new_files().for_each(|seen| *arrivals.entry(seen.identity()).or_default() += 1);
        let has_moved = |record: &&Record| {
            arrivals.get_mut(&record.identity()).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
        };
        let (_, gone): (Vec<_>, Vec<_>) = files.gone_below(root, scope).partition(has_moved);
        let gone: usize = gone.into_iter().map(Record::models).sum();
        if gone >= MASS_REMOVAL {
            let in_root = |record: &&Record| below(&record.path, root).is_some() && !scope.hides(root, &record.path);
            let known: usize = files.records.iter().filter(in_root).map(Record::models).sum();
            if 2 * gone > known {
                let advice = "if they are really gone, crawl with --allow-removal";
                files.block(root, &format!("{gone} of its {known} models are missing, so none was removed: {advice}"));
            }
        }
    }
}
