"""The Rust scanner. Facts cross this border as MessagePack, and a crawl's rows as Arrow columns."""

from collections.abc import Callable, Sequence
from os import PathLike
from typing import Any, Protocol, final

__version__: str

@final
class Source:
    """Bytes at an offset: a local file, a buffer, a callback, or a range of one of these. Small reads are cached."""

    def __new__(cls, data: bytes) -> Source: ...
    @staticmethod
    def open(path: str) -> Source:
        """A local file, by its path as the tables spell it."""
    @staticmethod
    def from_callback(size: int, read: Callable[[int, int], bytes], read_ahead: int = 8192) -> Source:
        """`read(offset, size)` gives the bytes. It is asked for about `read_ahead` more than are needed."""
    @property
    def size(self) -> int: ...
    def read(self, offset: int = 0, size: int | None = None) -> bytes:
        """Exactly these bytes (by default, all that follow): DamagedError past the end, RefusedError over 512 MiB."""
    def read_values(self) -> bytes:
        """All the bytes, with no limit: for weights that the user asked for."""
    def expand(self) -> Source:
        """The content of a compressed file."""
    def slice(self, offset: int, size: int | None = None) -> Source:
        """A range, without reading it: DamagedError past the end."""

@final
class Archive:
    """The files in a zip or a tar, of the kind that `scan` gave."""

    def __new__(cls, source: Source, kind: str, depth: int) -> Archive:
        """`depth` is the number of archives around it."""
    def check_complete(self) -> None:
        """Raise the fault that ended the listing early, if one did. The members before it are sound."""
    def find(self, name: str) -> tuple[str, int, int] | None:
        """A member's name with links resolved, its size, and its time in nanoseconds."""
    def names_in(self, folder: str) -> list[str]:
        """The files directly in a folder, which is empty or ends with a slash."""
    def open(self, name: str) -> Source | None: ...
    def candidates(self) -> list[str]:
        """In the archive's order, all members but the pictures and sounds of a data set."""

@final
class Zip:
    """A zip's central directory. DamagedError if there is none."""

    def __new__(cls, source: Source) -> Zip: ...
    def __contains__(self, name: str) -> bool: ...
    def names(self) -> list[str]: ...
    def size(self, name: str) -> int: ...
    def crc32(self, name: str) -> int: ...
    def open(self, name: str) -> Source:
        """A stored member in place, or a deflated one inflated. DamagedError if it is missing."""

@final
class Table:
    """A table of a flatbuffer, bounds-checked and read by pages. An absent field is its default, None or empty.

    A field is named by its slot: its place in the schema's table, from 0. A union takes two slots, the tag and the
    value. Numbers are named by `struct` codes: `B` is a u8, `i` an i32, `Q` a u64.
    """

    def has(self, slot: int) -> bool: ...
    def number(self, slot: int, code: str, default: object = None) -> Any:
        """The default's default is 0."""
    def boxed_number(self, slot: int, code: str) -> Any:
        """The value of a union whose member is a struct of one number."""
    def string(self, slot: int) -> str | None: ...
    def table(self, slot: int) -> Table | None: ...
    def required_table(self, slot: int) -> Table: ...
    def length(self, slot: int) -> int:
        """The number of items in a vector. The items are not read."""
    def extent(self, slot: int) -> tuple[int, int]:
        """The position and size of a vector of bytes."""
    def blob(self, slot: int) -> Source | None:
        """A vector of bytes, in place and unread."""
    def numbers(self, slot: int, code: str) -> list[Any]: ...
    def strings(self, slot: int) -> list[str]: ...
    def tables(self, slot: int) -> list[Table]: ...
    def item(self, slot: int, index: int) -> Table:
        """One table of a vector, by an index that the file gave."""
    def unions(self, slot: int, only: int | None = None) -> list[tuple[int, Table]]:
        """The tag and member of each table in a vector of tables that each hold one union; or of those with one tag."""

def root_table(source: Source) -> Table:
    """The root of the flatbuffer that starts at the source's first byte."""

def crc32(bytes: bytes, so_far: int) -> int:
    """That of `zlib`, with the processor's instructions for it."""

def tensor_fingerprint(
    dtype: str, shape: list[int], strides: list[int], offset: int, size: int, crc32: int
) -> int | None:
    """`Tensor.fingerprint` for a view of `size` stored bytes with this CRC."""

@final
class Protobuf:
    """Reads the messages of a schema, which `formats/wire/protobuf.py` makes and explains."""

    def __new__(cls, messages: Sequence[tuple[Callable[..., object], Sequence[object]]]) -> Protobuf:
        """Each message's class, which is called with the values of its fields, and those fields."""
    def read(self, source: Source, root: int) -> Any:
        """The message of that index, which fills the source."""

def item_size(dtype: str) -> int | None:
    """Bytes per element."""

def scan(source: Source, name: str) -> tuple[str, bytes | None]:
    """`model` or `nominated` with an encoded `Artifact`; or else `nothing`, or the kind of container that this is."""

class _Host(Protocol):
    """What the reader asks of Python. A FileError costs one file, and any other exception ends the call."""

    def open(self, path: str) -> Source:
        """A file that is not local."""
    def folder(self, path: str) -> object:
        """The `Folder` of such a file, or None."""
    def decode(self, source: Source, path: str, archive: Archive | None, nominated: bytes) -> bytes:
        """From an encoded `Artifact` to an encoded `Decoded`. For a member, `path` is its name in `archive`."""

def read(
    source: Source, path: str, archive: Archive | None, checksum: bool, host: _Host | None
) -> tuple[bytes | None, str | None, list[str]]:
    """An encoded `Artifact` with its totals, or the kind of archive that this is, or neither; and the companions.

    Only a format that has no decoder can be read without a host.
    """

def memory_budget() -> int:
    """In bytes: the least of `ulimit -d`, `ulimit -v`, the cgroup's limit and the machine's memory."""

def has_model_suffix(path: str) -> bool: ...
def hub_origin(path: str) -> list[tuple[str, str]]:
    """For a file in a snapshot of a Hugging Face cache, its repository and revision as rows of `metadata`."""

def file_id(inode: int, size: int, modified_ns: int) -> str: ...
def object_id(url: str, size: int, modified_ns: int) -> str: ...
def member_id(archive_id: str, real_name: str, size: int, modified_ns: int) -> str: ...
def cpu_count() -> int:
    """The cores that CPU affinity and the cgroup's quota leave to this process."""

def exit_on_abort(code: int) -> None:
    """From now on an abort or a C library's exit, as after a failed allocation, ends the process with this code."""

def mask_secrets(text: str) -> str:
    """The text, with `***` for its tokens and passwords."""

_Rules = tuple[str, list[tuple[str, str]]]

def secret_patterns() -> tuple[_Rules, _Rules, tuple[str, str]]:
    """For names, for free text and for rows of `metadata`. secrets.rs says how they are applied."""

def escape(name: bytes) -> str:
    """A name as the tables spell it: bytes that are not UTF-8 become `\\xNN`."""

def unescape(name: str) -> bytes: ...

@final
class Pickles:
    """The pickles of a zip, a legacy file or a plain one."""

    def __new__(cls, source: Source) -> Pickles: ...
    @staticmethod
    def check(source: Source, name: str) -> Pickles | None:
        """Raise the damage that `inspect` would report. Gives the pickles of a plain file, which it had to parse."""
    @property
    def names(self) -> list[str]: ...
    @property
    def main(self) -> str | None:
        """The one that holds what was saved."""
    def members(self) -> list[str]:
        """All that `load` takes: in a zip, any member."""
    def load(self, name: str, *, verbatim: bool = False) -> object:
        """`verbatim` keeps the calls that only make a dict, a set or a list, as the file has them."""
    def outline(self, name: str, depth: int, cut: Callable[[object, int], object]) -> object:
        """Verbatim, with `cut(an empty one of its kind, its length)` for each container below that depth."""

@final
class Batch:
    """Rows of one table."""

    def __new__(cls, rows: object) -> Batch:
        """From any object with `__arrow_c_array__`."""
    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]: ...
    def __len__(self) -> int: ...
    @property
    def columns(self) -> list[str]: ...

@final
class ParquetWriter:
    """A new file for batches with the columns of `like`. A fault of the disk is an OSError."""

    def __new__(cls, path: PathLike[str], like: Batch) -> ParquetWriter: ...
    def write(self, batches: list[Batch]) -> None: ...
    def close(self) -> None: ...

@final
class Listing:
    """What lies under the roots of a crawl."""

    def __new__(cls, roots: list[str], options: dict[str, tuple[list[str], bool | None, bool, bool]]) -> Listing:
        """A root's options: the expressions to exclude, and whether to follow links, take checksums and enter all."""
    @staticmethod
    def is_in_clutter(path: str) -> bool:
        """Whether the walk of a folder above the path leaves it out by default."""
    def walk(self, roots: list[str], *, avoid: str, threads: int) -> bool:
        """Whether its calls had to wait, as on a network disk."""
    def add_objects(self, root: str, objects: Sequence[tuple[str, int, int, str]]) -> None:
        """Each object's URL, size, time in nanoseconds, and ETag."""

@final
class Plan:
    """A listing, held against the ledger of the last crawl."""

    def __new__(
        cls,
        crawl_id: int,
        ledger: bytes | None,
        listing: Listing,
        *,
        full: bool,
        allow_removal: bool,
        readers: dict[str, int],
    ) -> Plan: ...
    @staticmethod
    def forget(crawl_id: int, ledger: bytes | None, paths: list[str]) -> Plan: ...
    @property
    def files_to_read(self) -> int: ...
    @property
    def checksummed_bytes(self) -> tuple[int, int]:
        """So far, and in all."""
    def take_shards(self, files_per_shard: int) -> list[bytes]: ...
    def record(self, records: bytes) -> int:
        """Take what `Reader.index` gave, and say how many files that was."""
    def finish(self) -> tuple[dict[str, Batch], bytes | None, bytes, int, int, list[tuple[int, int]]]:
        """The last rows, the new ledger if it differs, the encoded counts, the numbers of live and retired rows, and
        the old and new entry of each model whose content is as it was."""

@final
class Reader:
    """Reads shards on any machine. The members of archives are shared among `jobs` threads."""

    def __new__(cls, jobs: int, is_slow: bool = False) -> Reader: ...
    def index(self, order: bytes, host: _Host, write: Callable[[dict[str, Batch]], None]) -> bytes:
        """Write a shard's rows, from any thread, and give its records for the plan."""
    @staticmethod
    def objects(order: bytes) -> list[tuple[str, int]]:
        """The URL and size of each object in a shard."""
    def stop(self) -> None:
        """End every shard at its next read."""

def rebuild_ledger(rows: bytes) -> bytes:
    """From the live files and their models, in MessagePack."""

def distrust_ledger(ledger: bytes, crawls: list[tuple[int, int]]) -> tuple[bytes, list[str], list[int]]:
    """Have the files read again whose rows these crawls wrote. Also gives their paths, and the ids of all live rows."""

def format_table() -> bytes:
    """The reader version and the rows of the format table, as MessagePack."""
