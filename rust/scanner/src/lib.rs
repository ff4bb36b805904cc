//! Reads the facts of model files from their bytes, and runs nothing from them.
//!
//! [`reader`] turns a [`Source`] into a [`Model`]. [`crawl`] does that for a fleet, and knows what changed.

#![forbid(unsafe_code)]

pub mod crawl;
mod detect;
mod error;
pub mod formats;
pub mod hub;
pub mod io;
pub mod limits;
pub mod memory;
pub mod pickle;
pub mod reader;
pub mod rows;
mod scan;
pub mod secrets;
mod settings;
pub mod streams;
pub mod text;
mod torch;

pub use error::{Error, Result};
pub use formats::has_model_suffix;
pub use io::source::{Device, Source};
pub use rows::model::Model;
pub use rows::totals::tensor_fingerprint;
pub use scan::{Found, scan};
