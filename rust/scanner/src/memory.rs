//! The memory budget. A failed allocation aborts the process, so whatever grows with a file asks here first.

use std::cell::RefCell;
use std::fs::read_to_string;
use std::path::Path;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use rustix::process::{Resource, getrlimit};

use crate::{Error, Result};

/// Where the system does not say how much it has.
const ASSUMED_MEMORY: u64 = 16 << 30;
/// Every thread may use this much. For more, threads take turns, so that memory does not grow with their number.
const SMALL: u64 = 16 << 20;
/// Decoders get half of the budget, and a growing vector briefly takes three times its length.
const PARTS: u64 = 6;

static BUDGET: LazyLock<u64> = LazyLock::new(|| {
    let rlimits = [Resource::Data, Resource::As].into_iter().filter_map(|resource| getrlimit(resource).current);
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    let total = read_to_string("/proc/meminfo").ok().and_then(|info| info.split_whitespace().nth(1)?.parse().ok());
    let machine = total.map_or(ASSUMED_MEMORY, |kib: u64| kib << 10);
    rlimits.chain(cgroup_limit(Path::new("/sys/fs/cgroup"), &groups)).fold(machine, u64::min)
});
static TURN: Mutex<()> = Mutex::new(());

thread_local! {
    /// Some inside [`taking_turns`], and then whether it is this thread's turn.
    static HELD: RefCell<Option<Option<MutexGuard<'static, ()>>>> = const { RefCell::new(None) };
}

/// In bytes: the least of `ulimit -d`, `ulimit -v`, the cgroup's limit and the machine's memory.
pub fn budget() -> u64 {
    *BUDGET
}

pub(crate) fn largest_reservation() -> u64 {
    budget() / PARTS
}

/// Ask for the memory of one pickle, header or directory.
pub fn reserve(bytes: u64) -> Result<()> {
    if bytes <= SMALL {
        return Ok(());
    }
    if bytes > largest_reservation() {
        return Err(Error::OutOfMemory(format!(
            "it needs more memory than a limit of {} MiB leaves for one file: raise the ulimit or the container's memory",
            budget() >> 20
        )));
    }
    HELD.with_borrow_mut(|held| {
        if let Some(turn @ None) = held {
            *turn = Some(TURN.lock().unwrap_or_else(PoisonError::into_inner));
        }
    });
    Ok(())
}

/// Once `work` has reserved much, other threads that do so wait for its end. It must not panic, nor wait for them.
pub(crate) fn taking_turns<T>(work: impl FnOnce() -> T) -> T {
    HELD.set(Some(None));
    let result = work();
    HELD.set(None);
    result
}

/// The lowest limit of the process's groups, which `/proc/self/cgroup` lists, and of those above them.
fn cgroup_limit(root: &Path, groups: &str) -> Option<u64> {
    let limit_of = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (root, file) = match controllers {
            "" => (root.into(), "memory.max"),
            _ if controllers.contains("memory") => (root.join(controllers), "memory.limit_in_bytes"),
            _ => return None,
        };
        let limit = |group| read_to_string(root.join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(group).ancestors().filter_map(limit).min()
    };
    groups.lines().filter_map(limit_of).min()
}

#[cfg(test)]
mod tests {
    use super::cgroup_limit;

    #[test]
    fn the_lowest_cgroup_limit_counts() {
        let root = tempfile::tempdir().unwrap();
        let files = [("pod/job/memory.max", "max"), ("pod/memory.max", "900"), ("memory/memory.limit_in_bytes", "700")];
        for (file, limit) in files {
            let path = root.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, format!("{limit}\n")).unwrap();
        }
        assert_eq!(cgroup_limit(root.path(), "0::/pod/job\n"), Some(900));
        assert_eq!(cgroup_limit(root.path(), "5:cpu:/a\n4:memory:/docker/unmounted\n"), Some(700));
        assert_eq!(cgroup_limit(root.path(), "0::/\n"), None);
    }
}
