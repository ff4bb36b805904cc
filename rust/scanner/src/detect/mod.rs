//! Which format a file is.

pub(crate) mod magic;
mod others;
pub(crate) mod pickle;
pub(crate) mod unknown;
pub(crate) mod zip;
