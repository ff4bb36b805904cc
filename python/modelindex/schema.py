"""The rows of every table. An unknown value is None, never 0 or False.

`rust/scanner/build.rs` makes Rust's structs and Arrow columns from `Artifact` and the rows that it lists.
"""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from modelindex.errors import DamagedError, ErrorKind, FileError, RefusedError, UnreadableError
from modelindex.errors import Status as Status

# These names choose a field's type in Rust.
Size = int
Crc = int
Hash = int
Message = str
TensorRole = Literal["parameter", "buffer", "ema", "optimizer", "other"]

Role = Literal["artifact", "companion", "archive", "other", "skipped"]
VerificationResult = Literal["loaded", "ran", "refused", "failed", "crashed", "stopped"]
Aspect = Literal[
    "file", "version", "model", "import", "graph", "input", "output", "operator", "delegate", "tensor", "weights",
    "metadata", "member", "companion",
]  # fmt: skip


def _noted(key: str) -> Meta:
    """A column that holds the value of a `metadata` key. The SQL fills it in older warehouses."""
    return _noted_after(key, "")


def _noted_after(key: str, prefix: str) -> Meta:
    values = f"key = '{key}' AND starts_with(value, '{prefix}')"
    return Meta(extra={"key": key, "backfill": f"min(value[{len(prefix) + 1}:]) FILTER ({values})"})


def _noted_all(key: str) -> Meta:
    """The same for a key that repeats: its values, sorted."""
    return Meta(extra={"key": key, "backfill": f"list_sort(list(value) FILTER (key = '{key}'))"})


class Member(Struct):
    """A zip member that is not tensor data."""

    name: str
    size_bytes: Size
    compressed_bytes: Size
    crc32: Crc


class Pickle(Struct):
    """A pickle: a zip member, a stream of a legacy file, or the file itself (no member)."""

    member: str | None
    protocol: int
    size_bytes: Size
    root_type: str


class Import(Struct):
    """A global named by a pickle, as written."""

    member: str | None
    name: str


class Tensor(Struct):
    """A stored tensor or array, under one of its names."""

    name: str | None
    dtype: str | None
    """In numpy's spelling."""
    shape: list[int] | None
    numel: int | None = None
    size_bytes: int | None = None
    storage: str | None = None
    """Tensors with one storage are tied, or views of each other, and count once."""
    storage_offset: int | None = None
    """In elements."""
    storage_bytes: int | None = None
    device: str | None = None
    optimizer_state: bool = False
    fingerprint: Hash | None = None
    """Equal for tensors of equal layout and stored bytes; known where the file holds a CRC of those bytes."""
    nan_count: int | None = None
    """Counted by `crawl --checksum` for every float type. NULL where its bytes could not be located."""
    inf_count: int | None = None
    zero_tail_bytes: int | None = None
    """Its bytes that lie in the run of zeros that ends its file, by `--checksum`. NULL in a zip."""
    role: TensorRole | None = None
    """A pickled module says which are buffers. Elsewhere the name decides."""


class Graph(Struct):
    """A method, entry point or graph."""

    name: str
    kind: str
    node_count: int | None = None
    macs: int | None = None
    """Multiply-accumulates of its convolutions, matrix products and attention, at the declared shapes. NULL if a shape
    that they need is dynamic or unknown, as in TorchScript."""
    delegated_macs: int | None = None
    """Those of them that delegates run."""
    planned_bytes: int | None = None
    """The working memory that an ExecuTorch method asks of the runtime. Delegates take more on their own."""


class Operator(Struct):
    """An operator in a graph, in the framework's spelling."""

    graph: str | None
    name: str
    count: int
    delegate: str | None = None
    """The backend that runs it, if any."""
    arguments: int | None = None
    """The most arguments that a call passes, where the file says."""


class Port(Struct):
    """An input or output of a graph. A dynamic dimension is -1."""

    graph: str
    direction: Literal["input", "output"]
    position: int
    name: str | None
    dtype: str | None
    shape: list[int] | None


class Delegate(Struct):
    """A backend that runs part of a graph."""

    graph: str
    backend: str
    calls: int


class Section(Struct):
    """The bytes of a sound file that serve one purpose. A file's sections add up to its size."""

    kind: Literal[
        "weights", "duplicate-weights", "unused-weights", "training-state", "graph", "debug", "bundled-inputs", "other",
    ]  # fmt: skip
    size_bytes: Size


class Waste(Struct):
    """Calls or tensors that an export should not hold. Each kind has a rule of its name."""

    kind: Literal[
        "training-mode", "fake-quantization", "unfolded-batch-norm", "duplicate-weights", "unused-weights",
        "bundled-inputs", "fragmented",
    ]  # fmt: skip
    graph: str | None
    name: str
    """The tensor or the operator. For `fragmented`, an operator that runs between two delegate calls."""
    calls: int | None = None
    size_bytes: int | None = None
    source: str | None = None
    """`file:line` of the model's code where the file records it, or else the module's path."""
    cause: str | None = None
    """For a duplicate, the tensor that it repeats. For training mode, `attribute` if `.eval()` still cures it."""


class Metadata(Struct):
    """Any other fact. A key may repeat."""

    key: str
    value: str


class Artifact(Struct, kw_only=True):
    """A model. In Python it also holds its rows of the tables that hang on this one."""

    path: str = ""
    """Absolute, with links left unresolved, or a URL. Inside an archive it goes on after `!/`."""
    format: str | None = None
    """NULL for what only stands in a model's place, such as a Git LFS pointer."""
    framework: str | None = None
    status: Status = "ok"
    """`unreadable` is tried again by the next crawl, and `refused` is past a limit."""
    error: Message | None = None
    """The cause, in words."""
    error_kind: ErrorKind | None = None
    """The cause as a stable word. A `placeholder` is an empty file, zeros or a server's reply, as a failed download
    leaves; `zip-layout` is a torch zip that was repacked wrongly; `internal` is a fault of modelindex."""
    size_bytes: int | None = None
    """Of this file, without its companions."""
    modified_at: datetime | None = None
    file_id: str | None = None
    """Equal for the names of one file: hard links, and links to it."""
    format_version: str | None = None
    """As the format numbers it."""
    bytecode_version: int | None = None
    """Of a lite model."""
    producer_version: str | None = None
    """Of the writer, where the file records it."""
    mobile_optimized: bool | None = None
    """The root module's tag; NULL for formats that cannot carry it."""
    tensor_count: int | None = None
    parameter_count: int | None = None
    """Tied tensors count once, and optimizer state does not count."""
    weight_bytes: int | None = None
    """The stored bytes of those tensors."""
    weights_fingerprint: str | None = None
    """Equal for equal weights, whatever their names; NULL where no CRCs are known."""
    content_fingerprint: str | None = None
    """Equal for zips whose members have equal names, sizes and CRCs; after `--checksum`, for equal sets of files."""
    sha256: str | None = None
    """Filled by `crawl --checksum`."""

    # What `models` is made from.
    kind: Literal["model", "training_state", "data"] | None = None
    """What a sound file holds, by its content."""
    model_parameter_count: int | None = None
    """Of the tensors whose role is `parameter`."""
    dtype: str | None = None
    """That of most parameters."""
    architecture: str | None = None
    layer_count: int | None = None
    """Of a transformer: its highest layer's number, plus one."""
    vocabulary_size: int | None = None
    """The rows of its token embedding."""
    epoch: float | None = None
    step: int | None = None
    learning_rate: float | None = None
    base_model: str | None = None
    license: str | None = None

    # Facts that rules use. A reader notes each under its key, so `metadata` has them too.
    file_layout: Annotated[str | None, _noted("layout")] = None
    """Which of its format's layouts it has, where there are several."""
    compression: Annotated[str | None, _noted("compression")] = None
    """The codec that the whole file is compressed with, such as `gzip`."""
    absent_weights: Annotated[str | None, _noted("absent_weights")] = None
    """Why a torch file lacks its tensors' values: `skip_data`, or `unzipped` for a pickle outside its zip."""
    opset: Annotated[int | None, _noted_after("opset", "ai.onnx:")] = None
    """Of an ONNX model's default domain."""
    opsets: Annotated[list[str] | None, _noted_all("opset")] = None
    """All that it imports, as `ai.onnx.ml:3`."""
    operator_calls: list[str] | None = None
    """The distinct calls of an ONNX or TFLite model, as `Conv:17(float32,float32)->(float32) pads`: the opset or
    the operator's version, the types (`?` if unknown) and the attributes."""
    devices: list[str] | None = None
    """The devices that its tensors are tagged with, other than `cpu` and `meta`."""
    pickle_opcodes: list[int] | None = None
    """The distinct opcodes of a checkpoint or plain pickle."""
    pickle_traits: list[str] | None = None
    """What else their loaders go by: `dtype:float64` for numpy's types, `appends:CLASS` and `setitems:CLASS` for
    objects that are filled like lists and dicts, `tree_node_bytes:64`, `module_source`, `python2_array`."""
    compressed: bool | None = None
    """Of a model in a zip, such as an APK: whether that member is compressed."""
    outdated: Annotated[list[str] | None, _noted_all("outdated")] = None
    """Why its framework's current loader refuses it."""
    frozen: Annotated[bool | None, _noted("frozen")] = None
    """Of TorchScript: true, or NULL."""
    prepacked: Annotated[bool | None, _noted("prepacked")] = None
    """True if it has weights that are packed for XNNPACK, or NULL."""
    source_code: Annotated[str | None, _noted("source_code")] = None
    """`stripped` for a lite model without its code."""
    debug_format: Annotated[str | None, _noted("debug_format")] = None
    script_calls: Annotated[str | None, _noted("script_calls")] = None
    """The calls in TorchScript code, separated by spaces."""
    script_syntax: Annotated[list[str] | None, _noted_all("script_syntax")] = None
    bytecode_types: Annotated[list[str] | None, _noted_all("bytecode_type")] = None
    custom_classes: Annotated[list[str] | None, _noted_all("custom_class")] = None
    default_model: Annotated[bool | None, _noted("default_model")] = None
    """Whether a .pt2 holds a model under the name that `torch.export.load` wants."""
    aotinductor_models: Annotated[list[str] | None, _noted_all("aotinductor_model")] = None
    constant_segment: Annotated[bool | None, _noted("constant_segment")] = None
    """Whether a .pte has one."""
    heavy_kernels: Annotated[list[str] | None, _noted_all("heavy_kernel")] = None
    """Convolutions and matrix products outside any delegate."""
    vendor_kernels: Annotated[list[str] | None, _noted_all("vendor_kernel")] = None
    xnnpack_features: Annotated[list[str] | None, _noted_all("xnnpack_feature")] = None
    """What its XNNPACK graphs use that old runtimes lack: `named_data`, `scale_buffers`."""
    data_files: Annotated[list[str] | None, _noted_all("data_file")] = None
    """The .ptd files that hold a .pte's weights."""
    outdated_data_files: Annotated[list[str] | None, _noted_all("outdated_data_file")] = None
    missing_keys: Annotated[list[str] | None, _noted_all("missing_key")] = None
    """Weights that no .ptd holds."""
    generation: Annotated[str | None, _noted("generation")] = None
    """Of an ETRecord."""
    reference_outputs: Annotated[str | None, _noted("reference_outputs")] = None
    """How an ETRecord stores them."""
    representative_inputs: Annotated[str | None, _noted("representative_inputs")] = None
    program_kind: Annotated[str | None, _noted("program_kind")] = None
    """Of a Paddle program: `inference` or `training`."""
    backward_operators: Annotated[list[str] | None, _noted_all("backward_operator")] = None
    optimizer_operators: Annotated[list[str] | None, _noted_all("optimizer_operator")] = None
    fused_operators: Annotated[list[str] | None, _noted_all("fused_operator")] = None

    members: list[Member] = []
    pickles: list[Pickle] = []
    imports: list[Import] = []
    tensors: list[Tensor] = []
    graphs: list[Graph] = []
    operators: list[Operator] = []
    ports: list[Port] = []
    delegates: list[Delegate] = []
    metadata: list[Metadata] = []
    sections: list[Section] = []
    waste: list[Waste] = []

    def fail(self, error: FileError) -> None:
        """Give the model its status. The facts found so far stay."""
        self.status, self.error_kind, self.error = error.status, error.kind, str(error)

    def fault(self, within: str) -> FileError | None:
        """The status as an exception, which names `within` as the place."""
        for error in DamagedError, UnreadableError, RefusedError:
            if error.status == self.status:
                return error(f"{within}: {self.error}", kind=self.error_kind)
        return None

    def note(self, key: str, value: object) -> None:
        """Add a row of `metadata`."""
        self.metadata.append(Metadata(key, str(value).lower() if isinstance(value, bool) else str(value)))


class File(Struct):
    """A file that a crawl saw, model or not, or a folder that it did not enter."""

    path: str
    size_bytes: int | None
    modified_at: datetime | None
    role: Role
    artifact: str | None
    """The model that this file is a companion of."""
    note: str | None
    unread: bool
    """True where models may be hiding: `note` says why this could not be read."""
    error_kind: ErrorKind | None = None
    """The same as a stable word, as in `artifacts`."""
    link_target: str | None = None
    """For a symlink to a folder that was not entered, that folder."""
    file_id: str | None = None
    """As in `artifacts`."""
    owner: str | None = None
    """The user's name on the crawling host, or else the id. NULL in a bucket."""
    settings: dict[str, str] | None = None
    """What a config, a model card or a trainer's state says of its model. After `--checksum`, also its `sha256`."""


class Model(Struct, kw_only=True):
    """A model as its owner counts them, however many files it has. See [models](models.md)."""

    model: str
    """Its folder, or its one file."""
    name: str
    layout: str
    format: str | None
    """Of the weights that a loader takes by default. The next three columns are of those too."""
    parameter_count: int | None
    """As `sum(p.numel())` gives it: without buffers, EMA and optimizer state."""
    dtype: str | None
    """That of most parameters."""
    weight_bytes: int | None
    size_bytes: int | None
    """Of all its files, with each stored byte once."""
    status: Literal["ok", "incomplete", "damaged", "unreadable", "refused"]
    error: str | None
    architecture: str | None
    epoch: float | None
    step: int | None
    learning_rate: float | None
    """As configured, before any schedule."""
    base_model: str | None
    license: str | None
    owner: str | None
    """Of its weights."""
    modified_at: datetime | None
    """Of its newest weights."""


class ModelPart(Struct):
    """A file of a model."""

    model: str
    path: str
    part: Literal["weights", "config", "tokenizer", "training_state", "other"]
    """`weights` are every shard, format and precision, and their companions."""


class Change(Struct):
    """An artifact that a crawl found changed."""

    crawl_id: int
    path: str
    change: Literal["added", "modified", "moved", "removed"]
    moved_from: str | None = None
    """Where a moved model was last seen."""


class Difference(Struct, kw_only=True):
    """One way in which two versions of a model differ. An import, which is merely there or not, has no values."""

    aspect: Aspect
    name: str
    change: Literal["added", "removed", "changed"]
    before: str | None
    after: str | None


class CrawlDifference(Difference):
    """A difference in a model that a crawl found modified."""

    crawl_id: int
    path: str


class Verification(Struct, kw_only=True):
    """What a release's real loader did with a model: `failed` is of a run, and `stopped` is by a limit."""

    framework: str
    framework_version: str
    loader: str
    result: VerificationResult
    message: str | None
    run_asked: bool
    verified_at: datetime


class Crawl(Struct, kw_only=True):
    """A crawl, or a `forget`. The counts are of what lies under its roots once it is done. `models` counts model files.

    models = added + modified + moved + unchanged = ok + damaged + unreadable + refused = the sum of formats
    files = models + companions + archives + other_files + skipped
    """

    crawl_id: int
    command: Literal["crawl", "forget"]
    started_at: datetime
    finished_at: datetime
    roots: list[str]
    files: int = 0
    files_read: int = 0
    """The others were unchanged."""
    models: int = 0
    added: int = 0
    modified: int = 0
    moved: int = 0
    unchanged: int = 0
    removed: int = 0
    ok: int = 0
    damaged: int = 0
    unreadable: int = 0
    refused: int = 0
    companions: int = 0
    archives: int = 0
    other_files: int = 0
    skipped: int = 0
    formats: dict[str, int] = {}
    left_out: dict[str, int] | None = None
    """Of `skipped`, what only `--enter-all` reads, by kind."""


DETAIL_TABLES: dict[str, type[Struct]] = {
    "members": Member,
    "pickles": Pickle,
    "imports": Import,
    "tensors": Tensor,
    "graphs": Graph,
    "operators": Operator,
    "ports": Port,
    "delegates": Delegate,
    "metadata": Metadata,
    "sections": Section,
    "waste": Waste,
}
"""The tables that hang on `artifacts`; each also has that table's `path`."""

TABLES: dict[str, type[Struct]] = {
    "models": Model,
    "model_files": ModelPart,
    "artifacts": Artifact,
    "files": File,
    **DETAIL_TABLES,
    "crawls": Crawl,
    "changes": Change,
    "differences": CrawlDifference,
    "verifications": Verification,
}
