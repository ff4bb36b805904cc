//! A model's facts, and what follows from them.

pub mod dtype;
pub mod model;
pub(crate) mod optimizer;
pub(crate) mod totals;
