//! What a warehouse remembers of each file, so that a crawl can tell what changed without opening its tables.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{is_local_file, split};
use crate::Result;
use crate::error::damaged;
use crate::rows::model::{Status, hex};
use crate::settings::Settings;
use crate::text::Text;

/// These structs are stored as MessagePack arrays: a new field goes last, with `#[serde(default)]`.
#[derive(Default, Serialize, Deserialize)]
pub struct Ledger {
    pub(super) records: Vec<Record>,
    pub(super) mounts: Vec<Mount>,
    /// Models that were lately removed or became unreadable. They may come back, under any name.
    #[serde(default)]
    pub(super) departed: Vec<Version>,
}

/// A folder, and the mount point at or above it when it was last listed.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "StoredMount")]
pub struct Mount {
    pub folder: String,
    pub point: String,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum StoredMount {
    /// As format version 1 has it.
    Point(String),
    Above(String, String),
}

impl From<StoredMount> for Mount {
    fn from(stored: StoredMount) -> Self {
        match stored {
            StoredMount::Point(point) => Self { folder: point.clone(), point },
            StoredMount::Above(folder, point) => Self { folder, point },
        }
    }
}

impl Ledger {
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        match bytes.split_last_chunk() {
            Some((body, &sum)) if xxh3_64(body) == u64::from_le_bytes(sum) => from_msgpack(body),
            _ => Err(damaged!("it fails its checksum")),
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = to_msgpack(self);
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        bytes
    }
}

/// What the system says of a file without opening it. Times are nanoseconds since 1970.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub size: u64,
    pub modified: i64,
    /// A file's ctime, or the hash of an object's ETag: it moves even where a tool puts the mtime back.
    pub changed: i64,
    /// The inode, or a hash that stands for one.
    pub node: u64,
    /// The id of its owner, on a filesystem.
    #[serde(default)]
    pub user: Option<u32>,
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        let modified = nanoseconds(metadata.mtime(), metadata.mtime_nsec());
        let changed = nanoseconds(metadata.ctime(), metadata.ctime_nsec());
        Self { size: metadata.len(), modified, changed, node: metadata.ino(), user: Some(metadata.uid()) }
    }

    pub fn of_object(url: &str, size: u64, modified: i64, etag: &str) -> Self {
        Self { size, modified, changed: xxh3_64(etag.as_bytes()) as i64, node: xxh3_64(url.as_bytes()), user: None }
    }

    /// `name` leads from the outermost archive to the member, with links resolved.
    pub fn of_member(archive_id: &str, name: &str, size: u64, modified: i64, crc32: u32) -> Self {
        let node = xxh3_64([archive_id, name].concat().as_bytes());
        Self { size, modified, changed: crc32.into(), node, user: None }
    }

    /// Some network and FUSE filesystems number their inodes anew at each mount.
    pub fn is_same_version(&self, other: &Self) -> bool {
        (self.size, self.modified, self.changed) == (other.size, other.modified, other.changed)
    }

    /// What a rename keeps: a file's mtime, an object's ETag, a member's CRC, or else its mtime and name.
    pub(super) fn identity(&self, path: &str) -> Identity {
        let mark = match self.changed {
            _ if is_local_file(path) => self.modified,
            0 => self.modified ^ xxh3_64(split(path).1.as_bytes()) as i64,
            hash => hash,
        };
        (self.size, mark)
    }

    /// Shared by the names of one file. A device number would not survive a remount, so size and mtime stand in.
    pub fn file_id(&self) -> Text {
        hex(xxh3_64([self.node, self.size, self.modified as u64].map(u64::to_le_bytes).as_flattened()))
    }
}

/// A size, and a mark of the content.
pub(super) type Identity = (u64, i64);

pub(super) fn nanoseconds(seconds: i64, fraction: i64) -> i64 {
    seconds.saturating_mul(1_000_000_000).saturating_add(fraction)
}

/// A file's role, unless a model claims it as a companion.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Artifact,
    Archive,
    #[default]
    Other,
    Skipped,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Record {
    pub path: String,
    /// None for a folder, and for a file that the system says nothing about.
    pub stamp: Option<Stamp>,
    pub role: Role,
    pub note: Option<Box<str>>,
    /// Models may be hiding here.
    pub unread: bool,
    /// The next crawl reads it again, changed or not.
    pub retry: bool,
    /// The version of the reader that gave this verdict.
    pub reader: u32,
    pub checksummed: bool,
    /// The id of its row in `files`; 0 until that is written.
    pub row: i64,
    /// The model that claims it.
    pub owner: Option<Box<str>>,
    pub model: Option<Box<Indexed>>,
    pub links: Option<Box<Links>>,
    /// Why it is unread.
    #[serde(default)]
    pub error_kind: Option<Text>,
    #[serde(default)]
    pub evidence: Option<Box<Evidence>>,
    /// When its model first had this path, in microseconds since 1970.
    #[serde(default)]
    pub since: i64,
    /// Where a symlink to a folder leads, if it was not entered.
    #[serde(default)]
    pub link_target: Option<Box<str>>,
    #[serde(default)]
    pub settings: Settings,
}

/// Hashes that tell two contents apart where their stamps cannot. None is unknown.
#[derive(Default, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Evidence {
    pub sample: Option<u64>,
    /// Of its companions' identities and samples, whatever their names.
    pub companions: Option<u64>,
    pub companion_sha256: Option<u64>,
    /// Its facts include a CRC of every member.
    pub has_crcs: bool,
}

/// A model as one crawl found it.
#[derive(Serialize, Deserialize)]
pub(super) struct Version {
    pub path: String,
    pub identity: Option<Identity>,
    /// That of its outermost archive, or its own.
    pub stored_in: Option<Identity>,
    pub written: Option<(u64, i64, i64)>,
    pub model: Indexed,
    pub evidence: Evidence,
    /// False where reading failed for a reason that says nothing about the file.
    pub is_readable: bool,
    pub reader: u32,
    pub checksummed: bool,
    /// When it came to its path, or left it.
    pub since: i64,
}

#[derive(Default, Clone, Serialize, Deserialize)]
pub(super) struct Indexed {
    /// The id of its rows in `artifacts` and the tables that hang on that.
    pub entry: i64,
    pub format: Option<Text>,
    pub status: Status,
    /// A hash of what was found in it.
    pub facts: u64,
    /// A hash of its companions' names, sizes and times.
    pub companions: u64,
    pub sha256: Option<u64>,
    /// It turned out to be a companion, and its rows are retired.
    pub hidden: bool,
}

/// How a record hangs together with others. Names are relative to its folder.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Links {
    pub claims: Vec<Text>,
    /// Names, or `*` and `*.suffix` for listings.
    pub watched: Vec<Text>,
    /// The models and companions in an archive, at any depth.
    pub inner: Vec<Record>,
}

impl Record {
    pub fn inner(&self) -> &[Self] {
        self.links.as_ref().map_or(&[], |links| &links.inner)
    }

    pub fn with_inner(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.inner())
    }

    /// Its model, if that is in the tables.
    pub fn artifact(&self) -> Option<&Indexed> {
        self.model.as_deref().filter(|model| !model.hidden)
    }

    /// What a write changes and a `chmod` does not. Build tools give every member of a zip one fixed time, so there the
    /// CRC counts too; and on an object store, whose times are whole seconds, the ETag.
    pub fn written(&self) -> Option<(u64, i64, i64)> {
        let has_ctime = is_local_file(&self.path);
        self.stamp.map(|stamp| (stamp.size, stamp.modified, if has_ctime { 0 } else { stamp.changed }))
    }

    pub fn identity(&self) -> Option<Identity> {
        self.stamp.map(|stamp| stamp.identity(&self.path))
    }

    /// How many it is or holds.
    pub fn models(&self) -> usize {
        self.with_inner().filter_map(Self::artifact).count()
    }

    pub fn format(&self) -> &str {
        self.model.as_ref().and_then(|model| model.format.as_deref()).unwrap_or_default()
    }
}

pub(super) fn to_msgpack(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec(value).expect("writing plain structs to memory cannot fail")
}

pub(super) fn from_msgpack<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    rmp_serde::from_slice(bytes).map_err(|error| damaged!("{error}"))
}

#[cfg(test)]
mod tests {
    use super::super::testing::{file, ledger_of};
    use super::*;

    #[test]
    fn a_flipped_bit_is_refused() {
        let mut bytes = ledger_of(vec![file("/m/a.pt", 1)]).encode();
        assert_eq!(Ledger::decode(&bytes).unwrap().encode(), bytes);
        bytes[5] ^= 1;
        assert!(Ledger::decode(&bytes).is_err());
    }

    #[test]
    fn the_layout_of_format_version_1_decodes() {
        let record = ("/m/a.pt", (), "other", (), false, false, 1, false, 7, (), (), ());
        let ledger: Ledger = from_msgpack(&to_msgpack(&(vec![record], vec!["/m/nfs"]))).unwrap();
        assert_eq!((ledger.records[0].row, &*ledger.mounts[0].point), (7, "/m/nfs"));
        assert!(Ledger::decode(&ledger.encode()).unwrap().mounts == ledger.mounts);
    }
}
