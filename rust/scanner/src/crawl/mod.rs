//! A crawl: list the files, compare them with the last crawl's, read those that changed, and settle what that means.
//!
//! The driver makes a [`Plan`], hands its shards to any thread or machine for a [`Reader`], and gives their records
//! back to the plan. Rows leave as Arrow batches.

mod archive;
mod claims;
mod clutter;
mod columns;
mod comparison;
mod guards;
mod ledger;
mod mend;
mod moves;
mod plan;
mod rows;
mod scope;
mod settle;
mod shard;
mod snapshots;
#[cfg(test)]
mod testing;
mod walk;

pub use columns::Tables;
pub use ledger::{Ledger, Stamp};
pub use plan::{Plan, Policy};
pub use scope::Scope;
pub use settle::{Counts, Settled};
pub use shard::Reader;
pub use walk::{Listing, Seen, Walk};

/// The rest of `path` below `folder`; empty for the folder itself.
fn below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder)?;
    if rest.is_empty() || folder.ends_with('/') { Some(rest) } else { rest.strip_prefix('/') }
}

fn is_local(path: &str) -> bool {
    path.starts_with('/')
}

/// Neither an object nor a member of an archive.
fn is_local_file(path: &str) -> bool {
    is_local(path) && !path.contains("!/")
}

/// A path's folder, with its slash, and its name.
fn split(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}

/// The path itself, then each folder above it.
fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::once(path).chain(path.rmatch_indices('/').map(|(slash, _)| &path[..slash.max(1)]))
}
