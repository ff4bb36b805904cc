//! Reads the facts of model files from their bytes, and runs nothing from them.
//!
//! [`scan()`] turns a [`Source`] into a [`Model`]. [`crawl`] does that for a fleet, and knows what changed.

#![forbid(unsafe_code)]

pub mod archive;
pub mod checksum;
mod compressed;
pub mod crawl;
pub mod dtype;
mod error;
pub mod hub;
pub mod limits;
pub mod model;
mod names;
pub mod pickle;
mod plain;
mod recognize;
mod scan;
pub mod skim;
mod source;
pub mod streams;
pub mod text;
mod torch;
mod totals;
mod weights;
pub mod zip;

pub use error::{Error, Result};
pub use model::Model;
pub use names::has_model_suffix;
pub use scan::{Found, scan};
pub use source::{Device, Source};
pub use totals::tensor_fingerprint;
