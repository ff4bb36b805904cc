//! Which format a file is.

pub(crate) mod magic;
pub(crate) mod suffixes;
