"""How long a report takes to show its list of models in headless Chromium. Usage: report_opening.py PAGE"""

import shutil
import statistics
import sys
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

with sync_playwright() as playwright:
    browser, seconds = playwright.chromium.launch(executable_path=shutil.which("chromium")), []
    for _ in range(5):
        page, started = browser.new_page(), time.perf_counter()
        page.goto(Path(sys.argv[1]).absolute().as_uri())
        page.wait_for_selector("#models tbody tr")
        seconds.append(time.perf_counter() - started)
        page.close()
print(f"{statistics.median(seconds):.2f} s")
