//! A model's facts, and what follows from them.

pub(crate) mod describe;
pub mod dtype;
pub mod model;
pub(crate) mod optimizer;
pub(crate) mod roles;
pub(crate) mod sections;
pub(crate) mod totals;
pub(crate) mod values;
