//! Bytes: sources, zips, tars, compression and checksums.

pub mod archive;
pub mod checksum;
pub mod compressed;
pub mod in_flight;
pub mod sample;
pub mod skim;
pub(crate) mod source;
pub mod zip;

pub use source::stopped;
