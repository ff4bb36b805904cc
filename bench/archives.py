"""What an archive of 100,000 images and one model costs: `python bench/archives.py`."""

import io
import os
import tarfile
import time
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import modelindex

MODEL = Path(__file__).parent.parent / "tests/fixtures/torch/lite.ptl"
IMAGES, IMAGE_BYTES = 100_000, 4000


def members():
    for number in range(IMAGES):
        yield f"images/{number}.jpg", b"\xff\xd8\xff" + os.urandom(IMAGE_BYTES)
    yield MODEL.name, MODEL.read_bytes()


def write_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members():
            archive.writestr(name, content)


def write_tar(path, mode, **options):
    with tarfile.open(path, mode, **options) as archive:
        for name, content in members():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def main():
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_zip(folder / "images.zip")
        write_tar(folder / "images.tar", "w")
        write_tar(folder / "images.tar.gz", "w:gz", compresslevel=1)
        archives = sorted(folder.iterdir())
        modelindex.crawl(MODEL, folder / "warehouse")  # the imports are not timed
        print("| Archive | Size | Time |\n|---|--:|--:|")
        for path in archives:
            started = time.perf_counter()
            assert modelindex.crawl(path, folder / "warehouse").ok == 1
            print(f"| {path.name} | {path.stat().st_size / 1e6:.0f} MB | {time.perf_counter() - started:.2f} s |")


if __name__ == "__main__":
    main()
