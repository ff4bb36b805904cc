//! Which format a file is.

pub(crate) mod magic;
pub(crate) mod pickle;
pub(crate) mod unknown;
pub(crate) mod zip;
