"""Lay out the fleet of `make demo` and of the manual's examples: test fixtures, with the faults that real fleets have.

python tools/demo_fleet.py FOLDER
"""

import shutil
import sys
from pathlib import Path

FIXTURES = Path(__file__).resolve().parent.parent / "tests/fixtures"
FLEET = {
    "android/classifier.ptl": "torch/lite.ptl",
    "android/detector.ptl": "torch/lite_optimized.ptl",
    "edge/wake_word.etrecord": "executorch/conv.etrecord",
    "edge/wake_word.pte": "executorch/conv.pte",
    "llm/chat": "models/sharded",
    "llm/chat-lora": "models/adapter",
    "llm/chat-backup": "models/sharded",
    "llm/chat-v2": "models/sharded",
    "ocr/model.pdiparams": "paddle/cnn/model.pdiparams",
    "ocr/model.pdmodel": "paddle/cnn/model.pdmodel",
    "research/epoch_3.pth.tar": "torch/training.pth.tar",
}
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'4d7a' * 16}\nsize 90387606\n"


def lay_out(models: Path) -> None:
    for name, fixture in FLEET.items():
        (models / name).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if (FIXTURES / fixture).is_dir() else shutil.copyfile)(FIXTURES / fixture, models / name)
    (models / "research/epoch_4.pth.tar").write_bytes((models / "research/epoch_3.pth.tar").read_bytes()[:5000])
    (models / "llm/chat-v2/model-00002-of-00003.safetensors").unlink()
    (models / "ocr/layout.onnx").write_text(LFS_POINTER)


if __name__ == "__main__":
    lay_out(Path(sys.argv[1]))
