"""Make docs/report.png: grow a fleet of the fixtures over 30 simulated nights, and photograph its report.

    python tools/screenshot_report.py /srv/models docs/report.png

The folder must not exist yet; its name is what the picture shows. It needs what `make test-browser` needs.
"""

import os
import random
import shutil
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import modelindex
from playwright.sync_api import sync_playwright

FIXTURES = Path(__file__).parent.parent / "tests" / "fixtures"
NIGHTS = 30
SOURCES = {
    "android": ["torch/lite_optimized.ptl"] * 5 + ["torch/lite_v5.ptl", "torch/lite_v7.ptl", "executorch/conv.pte"],
    "ios": ["executorch/conv.pte", "executorch/conv.pte", "executorch/portable.pte", "executorch/conv.etrecord"],
    "serving": ["torch/script_optimized.pt", "torch/script_optimized.pt", "paddle/cnn_pir"],
    "training": ["torch/state_dict.pt", "torch/training.pth.tar", "torch/tied.pt"],
}
TASKS = ["detector", "ocr", "ranker", "segmenter", "speech", "wake-word"]


def grow(root: Path, warehouse: str) -> None:
    choose, models = random.Random(7), []
    for night in range(NIGHTS):
        moment = datetime.now(UTC) - timedelta(days=NIGHTS - 1 - night)
        for _ in range(choose.randrange(4, 16) if night else 150):
            team = choose.choice(list(SOURCES))
            source = FIXTURES / choose.choice(SOURCES[team])
            folder = root / team / choose.choice(TASKS) / f"v{len(models) + 1}"
            folder.mkdir(parents=True)
            if source.is_dir():
                shutil.copytree(source, folder, dirs_exist_ok=True)
            else:
                shutil.copy(source, folder / f"model{''.join(source.suffixes)}")
            models.append(folder)
        kept = [folder for folder in models[:150] if folder.exists()]
        for folder in choose.sample(kept, choose.randrange(4)):
            shutil.rmtree(folder)
        for file in choose.sample(sorted(root.rglob("*.pt")), choose.randrange(5)):
            os.utime(file)
        if night == NIGHTS - 1:
            os.truncate(min(root.rglob("*.ptl")), 4096)
        with mock.patch("modelindex.crawler.crawl.datetime", **{"now.return_value": moment}):
            modelindex.crawl(root, warehouse)


def main(root: Path, picture: Path) -> None:
    root.mkdir()
    with TemporaryDirectory() as warehouse, sync_playwright() as playwright:
        grow(root, warehouse)
        html = modelindex.report(warehouse, runtimes="executorch==1.4")
        browser = playwright.chromium.launch(executable_path=os.environ.get("CHROMIUM") or shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1200, "height": 1334})
        page.set_content(html)
        page.wait_for_selector("#models tbody tr")
        page.screenshot(path=picture)
    shutil.rmtree(root)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
