"""`inspect`: the facts of one model, be it a file or a folder."""

import os

from modelindex.errors import FormatError, NoSuchFileError
from modelindex.inspection.inspect import inspect as inspect_file
from modelindex.schema import Artifact
from modelindex.storage import Target


def inspect(target: Target, *, checksum: bool = False) -> Artifact:
    """A crawl's rows for a model: a path or URL, bytes, a seekable file, its folder or a Paddle prefix.

    A folder such as `save_pretrained` writes gives one artifact, with the tensors of the weights that a loader takes.
    `checksum` reads every byte, for the SHA-256 and the CRCs of a zip.
    A damaged model is an artifact with that status. FormatError says that the file is no model.
    """
    try:
        return inspect_file(target, checksum=checksum)
    except (FormatError, NoSuchFileError):
        from modelindex.lookup.folders import inspect_folder

        if isinstance(target, str | os.PathLike) and (model := inspect_folder(target, checksum)):
            return model
        raise
