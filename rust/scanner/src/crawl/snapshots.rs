//! Which blob of a Hugging Face cache goes by which name in a snapshot.

use foldhash::HashMap;

use super::is_local;
use super::ledger::Stamp;
use crate::hub::{is_blob, is_in_snapshot};

/// The names that snapshots give to files.
pub(super) struct Snapshots<'a>(HashMap<Identity, &'a str>);

type Identity = (u64, i64, u64);

impl<'a> Snapshots<'a> {
    pub fn new(files: impl Iterator<Item = (&'a str, Option<Stamp>)>) -> Self {
        let mut names = HashMap::default();
        for (path, stamp) in files {
            if let Some(stamp) = stamp.filter(|_| is_in_snapshot(path)) {
                let first = names.entry(identity(path, stamp)).or_insert(path);
                *first = path.min(first);
            }
        }
        Self(names)
    }

    /// A blob's first name in a snapshot. A blob that has none is a file like any other.
    pub fn name_of(&self, path: &str, stamp: Option<Stamp>) -> Option<&'a str> {
        let name = self.0.get(&identity(path, stamp?))?;
        (is_blob(path) && !is_in_snapshot(path)).then_some(name)
    }
}

/// An upload follows the links, so in an object store a blob and its name share only their size and ETag.
fn identity(path: &str, stamp: Stamp) -> Identity {
    (stamp.size, stamp.changed, if is_local(path) { stamp.node } else { 0 })
}
