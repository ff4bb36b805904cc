//! Input past one of these is refused. Each is far above what real files need.

/// The most that is read into memory at once: a header, a directory or a graph.
pub const READ_BYTES: u64 = 512 << 20;
/// What a compressed member may expand to.
pub const INFLATED_BYTES: u64 = 32 << 30;
/// A compressed tar may expand to more than that, up to this many times its own size.
pub const TAR_EXPANSION: u64 = 100;
/// All the pickles and code of one zip, expanded, other than the arrays inside them.
pub const MODEL_TEXT_BYTES: u64 = 2 << 30;
pub const ZIP_MEMBERS: u64 = 5_000_000;
/// Archives within archives, counting the outermost.
pub const ARCHIVE_DEPTH: usize = 4;
/// In one stored file, at any depth.
pub const ARCHIVE_MODELS: usize = 200_000;
pub const NESTED_ARCHIVES: usize = 10_000;
/// The memory for one pickle's values: about 30 million opcodes, or 700,000 tensors.
pub const PICKLE_MEMORY: usize = 512 << 20;
/// Pickles that follow each other in one file.
pub const PICKLE_STREAMS: usize = 100_000;
/// The nesting of a pickle's values, where they are shown or handed to Python. Indexing has no such limit.
pub const PICKLE_DEPTH: usize = 400;
/// Tensors in one model, counted under each of their names.
pub const TENSORS: usize = 1_000_000;
pub const TENSOR_NAME_BYTES: usize = 256 << 20;
pub const TENSOR_RANK: usize = 64;
/// Values visited in the search for a pickle's tensors.
pub const TENSOR_SEARCH_STEPS: u64 = 50_000_000;
