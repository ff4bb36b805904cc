//! Listing folders in parallel. Files are examined through their folder's descriptor, which spares a path lookup each.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::ledger::{self, Mount, Stamp, nanoseconds};
use super::{Scope, ancestors, clutter};
use crate::Error;
use crate::io::in_flight::{Latency, MEMORY_PER_THREAD, SLOW_CALL, Threads, most_threads};
use crate::io::source::lock;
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
    /// Calls had to wait, as on a network disk.
    pub is_slow: bool,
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
    latency: Latency,
}

/// A name to look at. `above` are the folders that lead to it.
struct Task {
    path: String,
    listed_as: FileType,
    above: Vec<Identity>,
}

impl Walk<'_> {
    pub fn run(&self, jobs: usize) -> Listing {
        let avoid = rustix::fs::stat(to_path(self.avoid)).ok().map(|stat| identity(&stat));
        let real_roots = self.roots.iter().filter_map(|root| real_path(root)).collect();
        let walker = Walker { walk: self, avoid, real_roots, listing: Mutex::default(), latency: Latency::default() };
        let roots =
            self.roots.iter().map(|root| Task { path: root.clone(), listed_as: FileType::Unknown, above: vec![] });
        let threads = Threads { latency: &walker.latency, jobs, least: jobs, most: most_threads(MEMORY_PER_THREAD) };
        threads.run(roots.collect(), |task| walker.visit(task));
        Listing { is_slow: walker.latency.is_high(), ..std::mem::take(&mut lock(&walker.listing)) }
    }
}

impl Walker<'_> {
    /// Gives the names that are left to look at.
    fn visit(&self, Task { path, listed_as, above }: Task) -> Vec<Task> {
        if self.walk.stop.load(Ordering::Relaxed) {
            return Vec::new();
        } else if above.is_empty() {
            return self.root(path);
        }
        let child = match listed_as {
            FileType::Directory => Child::Folder(path),
            _ => self.latency.time(|| self.child(CWD, &to_path(&path), listed_as, path)),
        };
        match child {
            Child::Folder(path) => return self.folder(path, above),
            Child::Seen(seen) => self.add(vec![seen], None),
            Child::Gone => {}
        }
        Vec::new()
    }

    fn root(&self, path: String) -> Vec<Task> {
        match self.latency.time(|| rustix::fs::stat(to_path(&path))) {
            Ok(stat) if kind(&stat) == FileType::Directory => {
                self.add(Vec::new(), mount_above(&path));
                let parent = ancestors(&path).nth(1).and_then(|parent| rustix::fs::stat(to_path(parent)).ok());
                self.folder(path, vec![(identity(&parent.unwrap_or(stat)).0, 0)])
            }
            examined => {
                self.add(vec![file(path, examined)], None);
                Vec::new()
            }
        }
    }

    /// Its files are examined here until one of them is slow. The rest are then left for all threads.
    fn folder(&self, path: String, mut above: Vec<Identity>) -> Vec<Task> {
        let (mut seen, mut mount, mut tasks, is_root) = (Vec::new(), None, Vec::new(), above.len() == 1);
        let mut list = || -> Result<Option<Obstacle>, Errno> {
            let (own, is_mount_root, mut entries, first) = self.latency.time(|| {
                let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
                let folder = rustix::fs::openat(CWD, to_path(&path), flags, Mode::empty())?;
                let (own, is_mount_root) = examine_folder(folder.as_fd())?;
                let mut entries = Dir::new(folder)?;
                let first = entries.read();
                Ok::<_, Errno>((own, is_mount_root, entries, first))
            })?;
            if Some(own) == self.avoid {
                return Ok(None);
            } else if above.contains(&own) {
                return Ok(Some(Obstacle::Passed("a symlink to a folder above it".into())));
            } else if is_mount_root || above.last().is_some_and(|parent| parent.0 != own.0) {
                mount = Some(Mount { folder: path.clone(), point: path.clone() });
            }
            above.push(own);
            let (options, mut next, mut is_slow) = (self.walk.scope.options(&path), first, false);
            while let Some(entry) = next.filter(|_| !self.walk.stop.load(Ordering::Relaxed)) {
                let entry = entry?;
                next = entries.read();
                let (name, listed_as) = (entry.file_name().to_bytes(), entry.file_type());
                if name == b"." || name == b".." {
                    continue;
                }
                let child = [path.trim_end_matches('/'), "/", &escape(name)].concat();
                if options.excludes(&child) {
                    continue;
                } else if is_slow && listed_as != FileType::Directory {
                    tasks.push(Task { path: child, listed_as, above: above.clone() });
                    continue;
                }
                let start = Instant::now();
                match self.child(entries.fd()?, Path::new(OsStr::from_bytes(name)), listed_as, child) {
                    Child::Seen(child) => seen.push(child),
                    Child::Folder(path) => {
                        tasks.push(Task { path, listed_as: FileType::Directory, above: above.clone() })
                    }
                    Child::Gone => {}
                }
                is_slow |= start.elapsed() > SLOW_CALL;
            }
            Ok(None)
        };
        let obstacle = match list() {
            Ok(obstacle) => obstacle,
            Err(Errno::NOENT) if !is_root => None,
            Err(errno) => Some(Obstacle::Unlisted(format!("the folder cannot be listed: {}", Error::from(errno)))),
        };
        seen.extend(obstacle.map(|obstacle| Seen { path, stamp: None, obstacle: Some(obstacle.into()) }));
        self.add(seen, mount);
        tasks
    }

    /// Clutter is seen, but neither read nor entered.
    fn child(&self, folder: BorrowedFd, name: &Path, listed_as: FileType, path: String) -> Child {
        let is_left_out = |_: &&str| !self.walk.scope.options(&path).enter_all && !self.walk.roots.contains(&path);
        let left_out = clutter::kind(&path).filter(is_left_out).and_then(clutter::obstacle);
        match self.examine(folder, name, listed_as, path) {
            Child::Seen(child) => Child::Seen(Seen { obstacle: left_out.or(child.obstacle), ..child }),
            Child::Folder(path) if left_out.is_some() => Child::Seen(Seen { path, stamp: None, obstacle: left_out }),
            child => child,
        }
    }

    fn examine(&self, folder: BorrowedFd, name: &Path, listed_as: FileType, path: String) -> Child {
        if listed_as == FileType::Directory {
            return Child::Folder(path);
        }
        let mut examined = rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW);
        let is_link = examined.as_ref().is_ok_and(|stat| kind(stat) == FileType::Symlink);
        if is_link {
            examined = rustix::fs::statat(folder, name, AtFlags::empty());
        }
        let obstacle = match &examined {
            Err(Errno::NOENT) if is_link => Obstacle::Unreadable("a symlink to a file that does not exist".into()),
            Err(Errno::NOENT) => return Child::Gone,
            Ok(stat) if kind(stat) == FileType::Directory => {
                if !is_link || self.walk.scope.options(&path).follow_links == Some(true) {
                    return Child::Folder(path);
                } else if self.walk.roots.contains(&path) {
                    return Child::Gone;
                }
                match real_path(&path).is_some_and(|real| self.real_roots.iter().any(|root| real.starts_with(root))) {
                    true => Obstacle::Passed("a symlink to a folder that is crawled under its own name".into()),
                    false => Obstacle::Skipped("a symlink to a folder: --follow-links enters it".into()),
                }
            }
            _ => return Child::Seen(file(path, examined)),
        };
        Child::Seen(Seen { path, stamp: None, obstacle: Some(obstacle.into()) })
    }

    fn add(&self, mut seen: Vec<Seen>, mount: Option<Mount>) {
        let mut listing = lock(&self.listing);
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

/// Where a symlink to a folder leads.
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
