//! Listing folders in parallel. Files are examined through their folder's descriptor, which spares a path lookup each.

use std::ffi::CStr;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::ledger::{self, Mount, Stamp, nanoseconds};
use super::{Scope, ancestors, clutter};
use crate::Error;
use crate::text::{escape, to_path};

/// A file, or a place that the walk could not or would not enter.
#[derive(Serialize, Deserialize)]
pub struct Seen {
    pub path: String,
    pub stamp: Option<Stamp>,
    pub obstacle: Option<Box<Obstacle>>,
}

#[derive(Serialize, Deserialize)]
pub enum Obstacle {
    /// Left alone on purpose.
    Skipped(String),
    /// The system says nothing about this name.
    Unreadable(String),
    Unlisted(String),
    /// Known by its place to be no model of its own.
    Passed(String),
}

impl Seen {
    pub(super) fn identity(&self) -> Option<ledger::Identity> {
        self.stamp.map(|stamp| stamp.identity(&self.path))
    }
}

impl Obstacle {
    pub(super) fn note(&self) -> &str {
        let (Self::Skipped(note) | Self::Unreadable(note) | Self::Unlisted(note) | Self::Passed(note)) = self;
        note
    }
}

#[derive(Default)]
pub struct Listing {
    pub seen: Vec<Seen>,
    pub mounts: Vec<Mount>,
}

pub struct Walk<'a> {
    pub roots: &'a [String],
    pub scope: &'a Scope,
    /// A folder to keep out of: the warehouse.
    pub avoid: &'a str,
    /// Set from outside to give up.
    pub stop: &'a AtomicBool,
}

/// A device and an inode.
type Identity = (u64, u64);

struct Walker<'a> {
    walk: &'a Walk<'a>,
    avoid: Option<Identity>,
    /// With their links resolved.
    real_roots: Vec<PathBuf>,
    listing: Mutex<Listing>,
}

impl Walk<'_> {
    pub fn run(&self, threads: usize) -> Result<Listing, rayon::ThreadPoolBuildError> {
        let avoid = rustix::fs::stat(to_path(self.avoid)).ok().map(|stat| identity(&stat));
        let real_roots = self.roots.iter().filter_map(|root| real_path(root)).collect();
        let walker = Walker { walk: self, avoid, real_roots, listing: Mutex::default() };
        rayon::ThreadPoolBuilder::new().num_threads(threads).build()?.scope(|scope| {
            for root in self.roots {
                match rustix::fs::stat(to_path(root)) {
                    Ok(stat) if kind(&stat) == FileType::Directory => {
                        let walker = &walker;
                        walker.add(Vec::new(), mount_above(root));
                        let device = ancestors(root).nth(1).and_then(|parent| rustix::fs::stat(to_path(parent)).ok());
                        let above = device.iter().map(|parent| (identity(parent).0, 0)).collect();
                        scope.spawn(move |scope| walker.folder(scope, root, root.clone(), above));
                    }
                    examined => walker.add(vec![file(root.clone(), examined)], None),
                }
            }
        });
        Ok(walker.listing.into_inner().unwrap_or_else(|poisoned| poisoned.into_inner()))
    }
}

impl<'a> Walker<'a> {
    fn folder<'s>(&'s self, scope: &rayon::Scope<'s>, root: &'s str, path: String, mut above: Vec<Identity>) {
        let (mut seen, mut mount) = (Vec::new(), None);
        let mut list = || -> Result<Option<Obstacle>, Errno> {
            let folder = rustix::fs::openat(CWD, to_path(&path), OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
            let (own, is_mount_root) = examine_folder(folder.as_fd())?;
            if Some(own) == self.avoid {
                return Ok(None);
            } else if above.contains(&own) {
                return Ok(Some(Obstacle::Passed("a link to a folder above it".into())));
            } else if is_mount_root || above.last().is_some_and(|parent| parent.0 != own.0) {
                mount = Some(Mount { folder: path.clone(), point: path.clone() });
            }
            above.push(own);
            let options = self.walk.scope.options(&path);
            let mut entries = Dir::new(folder)?;
            while let Some(entry) = entries.read().filter(|_| !self.walk.stop.load(Ordering::Relaxed)) {
                let entry = entry?;
                let name = entry.file_name().to_bytes();
                if name == b"." || name == b".." {
                    continue;
                }
                let child = [path.trim_end_matches('/'), "/", &escape(name)].concat();
                if options.excludes(&child) {
                    continue;
                }
                let is_left_out = |_: &&str| !options.enter_all && !self.walk.roots.contains(&child);
                let left_out = clutter::kind(&child).filter(is_left_out).and_then(clutter::obstacle);
                match self.examine(entries.fd()?, entry.file_name(), entry.file_type(), child) {
                    Child::Seen(child) => seen.push(Seen { obstacle: left_out.or(child.obstacle), ..child }),
                    Child::Folder(path) if left_out.is_some() => {
                        seen.push(Seen { path, stamp: None, obstacle: left_out });
                    }
                    Child::Folder(child) => {
                        let above = above.clone();
                        scope.spawn(move |scope| self.folder(scope, root, child, above));
                    }
                    Child::Gone => {}
                }
            }
            Ok(None)
        };
        let obstacle = match list() {
            Ok(obstacle) => obstacle,
            Err(Errno::NOENT) if path != root => None,
            Err(errno) => Some(Obstacle::Unlisted(format!("the folder cannot be listed: {}", Error::from(errno)))),
        };
        seen.extend(obstacle.map(|obstacle| Seen { path, stamp: None, obstacle: Some(obstacle.into()) }));
        self.add(seen, mount);
    }

    fn examine(&self, folder: BorrowedFd, name: &CStr, listed_as: FileType, path: String) -> Child {
        if listed_as == FileType::Directory {
            return Child::Folder(path);
        }
        let mut examined = rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW);
        let is_link = examined.as_ref().is_ok_and(|stat| kind(stat) == FileType::Symlink);
        if is_link {
            examined = rustix::fs::statat(folder, name, AtFlags::empty());
        }
        let obstacle = match &examined {
            Err(Errno::NOENT) if is_link => Obstacle::Unreadable("a link to a file that does not exist".into()),
            Err(Errno::NOENT) => return Child::Gone,
            Ok(stat) if kind(stat) == FileType::Directory => {
                if !is_link || self.walk.scope.options(&path).follow_links == Some(true) {
                    return Child::Folder(path);
                } else if self.walk.roots.contains(&path) {
                    return Child::Gone;
                }
                match real_path(&path).is_some_and(|real| self.real_roots.iter().any(|root| real.starts_with(root))) {
                    true => Obstacle::Passed("a link to a folder that is crawled under its own name".into()),
                    false => Obstacle::Skipped("a link to a folder: --follow-links enters it".into()),
                }
            }
            _ => return Child::Seen(file(path, examined)),
        };
        Child::Seen(Seen { path, stamp: None, obstacle: Some(obstacle.into()) })
    }

    fn add(&self, mut seen: Vec<Seen>, mount: Option<Mount>) {
        let mut listing = self.listing.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        listing.seen.append(&mut seen);
        listing.mounts.extend(mount);
    }
}

enum Child {
    Seen(Seen),
    Folder(String),
    Gone,
}

#[allow(clippy::unnecessary_cast)] // the widths differ between systems
fn file(path: String, examined: Result<Stat, Errno>) -> Seen {
    let obstacle = match examined {
        Ok(stat) if kind(&stat) == FileType::RegularFile => {
            let stamp = Stamp {
                size: stat.st_size as u64,
                modified: nanoseconds(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
                changed: nanoseconds(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
                node: identity(&stat).1,
                user: Some(stat.st_uid),
            };
            return Seen { path, stamp: Some(stamp), obstacle: None };
        }
        Ok(stat) => Obstacle::Skipped(match kind(&stat) {
            FileType::Fifo => "a FIFO, not a regular file".into(),
            FileType::Socket => "a socket, not a regular file".into(),
            _ => "a device, not a regular file".into(),
        }),
        Err(errno) => Obstacle::Unreadable(Error::from(errno).to_string()),
    };
    Seen { path, stamp: None, obstacle: Some(obstacle.into()) }
}

fn kind(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

#[allow(clippy::unnecessary_cast)] // the widths differ between systems
fn identity(stat: &Stat) -> Identity {
    (stat.st_dev as u64, stat.st_ino as u64)
}

fn real_path(path: &str) -> Option<PathBuf> {
    std::fs::canonicalize(to_path(path)).ok()
}

/// Where a link to a folder leads.
pub(super) fn link_target(path: &str) -> Option<Box<str>> {
    let is_link = super::is_local(path) && to_path(path).is_symlink();
    let target = is_link.then(|| real_path(path))?.filter(|target| target.is_dir())?;
    Some(escape(target.as_os_str().as_bytes()).to_string().into())
}

/// The mount that a root lies on, unless that is `/`.
fn mount_above(root: &str) -> Option<Mount> {
    let real = escape(real_path(root)?.as_os_str().as_bytes()).to_string();
    let point = ancestors(&real).take_while(|above| *above != "/").find(|above| is_mount_point(above))?;
    Some(Mount { folder: root.into(), point: point.into() })
}

pub(super) fn is_mount_point(path: &str) -> bool {
    let examine = || -> Result<bool, Errno> {
        let folder = rustix::fs::openat(CWD, to_path(path), OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        let (own, is_mount_root) = examine_folder(folder.as_fd())?;
        Ok(is_mount_root || identity(&rustix::fs::statat(&folder, c"..", AtFlags::empty())?).0 != own.0)
    };
    examine().unwrap_or(false)
}

/// A folder's identity, and whether the kernel calls it a mount point: a bind mount keeps its parent's device.
fn examine_folder(folder: BorrowedFd) -> Result<(Identity, bool), Errno> {
    #[cfg(target_os = "linux")]
    if let Ok(stat) = rustix::fs::statx(folder, c"", AtFlags::EMPTY_PATH, rustix::fs::StatxFlags::INO) {
        let identity = (rustix::fs::makedev(stat.stx_dev_major, stat.stx_dev_minor), stat.stx_ino);
        return Ok((identity, stat.stx_attributes.contains(rustix::fs::StatxAttributes::MOUNT_ROOT)));
    }
    Ok((identity(&rustix::fs::fstat(folder)?), false))
}
