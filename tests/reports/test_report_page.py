"""The report, as a person uses it in Chromium."""

import os
import pickle
import re
import shutil
from pathlib import Path

import modelindex
import numpy as np
import pytest

pytestmark = pytest.mark.browser

FIXTURES = Path(__file__).parents[1] / "fixtures"
ROWS = "#models tbody tr"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if not chromium:
        pytest.fail("install chromium, or set CHROMIUM to a Chromium or Chrome program")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, tmp_path_factory):
    """Opens a report from a file. Any error in it, or any request from it, fails the test."""
    pages, problems = [], []

    def open_page(html, ready=ROWS, **options):
        file = tmp_path_factory.mktemp("page") / "fleet.html"
        file.write_text(html, encoding="utf-8")
        page = browser.new_page(offline=True, **options)
        pages.append(page)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda request: request.url == file.as_uri() or problems.append(request.url))
        page.goto(file.as_uri())
        page.wait_for_selector(ready)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert problems == []


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Two crawls: between them one model broke, one went back to old bytecode, and one came."""
    root, warehouse = tmp_path_factory.mktemp("models"), tmp_path_factory.mktemp("tables")
    torch = FIXTURES / "torch"
    for number in range(30):
        (root / f"array{number:02}.pkl").write_bytes(pickle.dumps({"w": np.zeros(1000 + number)}))
    for name in ("app.ptl", "cut.ptl", "good.ptl"):
        shutil.copy(torch / "lite_optimized.ptl", root / name)
    modelindex.crawl(root, warehouse)
    os.truncate(root / "cut.ptl", 1000)
    shutil.copy(torch / "lite_v5.ptl", root / "app.ptl")
    shutil.copytree(FIXTURES / "paddle/mlp_pir", root / "Paddle")
    modelindex.crawl(root, warehouse)
    return modelindex.report(warehouse)


def names(page):
    return [Path(path).name for path in page.locator(f"{ROWS} .path").all_inner_texts()]


def details(page, name):
    page.locator(ROWS, has_text=name).click()
    return page.wait_for_selector("dialog[open]").inner_text()


def test_the_top_says_what_is_new(visit, fleet):
    page = visit(fleet)
    tiles = [text.split() for text in page.locator("#totals .card").all_inner_texts()]
    assert tiles[0] == ["Models", "34", "3", "new", "or", "changed"]
    assert [tile[:2] for tile in tiles[2:]] == [["Errors", "1"], ["Warnings", "2"], ["Optimized", "67%"]]
    assert page.inner_text("#findings summary").split()[:3] == ["new", "error", "damaged"]
    assert "cut.ptl" in page.wait_for_selector("#findings [open] .finding").inner_text()
    assert names(page)[:2] == ["cut.ptl", "app.ptl"]


@pytest.mark.parametrize(
    ("words", "found"),
    [("ARRAY07", ["array07.pkl"]), ("paddle/", ["model.json"]), (" .ptl  unoptimized", ["app.ptl"]), ("(.*", [])],
)
def test_search_takes_words_from_paths_and_rules(visit, fleet, words, found):
    page = visit(fleet)
    page.get_by_label("Search").fill(words)
    assert (names(page), page.inner_text("#matches")) == (found, f"{len(found)} of 34 models")
    page.get_by_role("button", name="Clear").click()
    assert page.inner_text("#matches") == "34 models"


def test_sorting_and_paging_cover_all_models(visit, fleet):
    page = visit(fleet)
    page.get_by_role("button", name="Parameters").click()
    assert names(page)[:2] == ["array29.pkl", "array28.pkl"]
    page.get_by_role("button", name="Parameters").click()
    first = names(page)
    page.get_by_role("button", name="Next").click()
    assert names(page)[-2:] == ["array29.pkl", "cut.ptl"]
    assert len({*first, *names(page)}) == 34 and page.is_disabled("#next")


def test_a_bar_lists_its_models(visit, fleet):
    page = visit(fleet)
    for chart, bar, found in [
        ("formats", "torch_lite", ["app.ptl", "good.ptl"]),
        ("versions", "bytecode 8", ["good.ptl"]),
        ("optimized", "torch_lite", ["app.ptl"]),
        ("storage", "paddle_pir", ["model.json"]),
    ]:
        page.locator(f"#{chart} .bar", has_text=bar).click()
        assert names(page) == found


def test_details_have_findings_changes_and_contents(visit, fleet):
    page = visit(fleet)
    text = details(page, "app.ptl")
    assert all(part in text for part in ["outdated-version", "8 → 5", "aten::conv2d", "float32[8, 3, 3, 3]"])
    page.keyboard.press("Escape")
    text = details(page, "model.json")
    assert "model.pdiparams" in text and "pd_op.add" in text and "aten::" not in text


def test_the_trend_follows_the_pointer(visit, fleet):
    page = visit(fleet)
    assert page.inner_text("#trend figcaption").split() == ["Model", "files", "34"]
    page.hover("#trend svg", position={"x": 5, "y": 20})
    assert page.inner_text("#trend figcaption").split() == ["Model", "files", "33"]
    assert page.inner_text("#trend-note").startswith("Crawl 1,")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_theme_follows_the_system_until_it_is_switched(visit, fleet, scheme):
    page = visit(fleet, color_scheme=scheme)

    def is_dark():
        colour = page.evaluate("getComputedStyle(document.documentElement).backgroundColor")
        return int(re.findall(r"\d+", colour)[0]) < 128

    assert is_dark() == (scheme == "dark")
    page.click("#theme")
    assert is_dark() == (scheme == "light")


@pytest.mark.parametrize("width", [320, 700, 1280])
def test_text_from_files_stays_text_and_fits(tmp_path, place, visit, width):
    markup = "<img src=x onerror=console.log(1)><!--$style"
    tensor = f"</script><b>{markup}\u202e" + "w" * 200 + ".weight"
    place(f"{markup}/{'long' * 50}.pkl", pickle.dumps({tensor: np.zeros(1)}))
    place(f"{markup}/{markup}.pkl", b"\x80\x02c" + markup.encode() + b"\nname\n.")
    modelindex.crawl(tmp_path / markup)
    page = visit(modelindex.report(), viewport={"width": width, "height": 800})
    assert markup in page.inner_text("#scope")
    page.click("#findings summary")
    assert f"{markup}.name" in page.wait_for_selector("#findings .finding").inner_text()
    assert tensor.replace("\u202e", r"\u{202e}") in details(page, "longlong")
    assert page.locator("img, b").count() == 0
    for box in ("html", "dialog"):
        assert page.eval_on_selector(box, "box => box.scrollWidth <= box.clientWidth")


def test_a_large_fleet_puts_one_page_of_each_list_in_the_document(tmp_path, place, visit):
    for number in range(2100):
        place(f"{number:04}.pt", b"")
    place("last.ptl", "lite_optimized.ptl")
    modelindex.crawl(tmp_path)
    page = visit(modelindex.report())
    page.click("#findings summary")
    page.get_by_role("button", name="Show more").click()
    assert (page.locator("#findings .finding").count(), page.locator(ROWS).count()) == (53, 25)
    page.get_by_role("button", name="List the 2,100 models").click()
    assert page.inner_text("#matches") == "2,100 of 2,101 models"
    page.get_by_label("State").select_option("No finding")
    assert "prepacked::conv2d_clamp_run" in details(page, "last.ptl")


def test_a_fleet_that_could_not_be_listed_shows_why(tmp_path, place, cli, visit, bound_by_permissions):
    folder = place("closed/model.pt").parent
    folder.chmod(0)
    cli("crawl", tmp_path, **bound_by_permissions)
    folder.chmod(0o700)
    page = visit(modelindex.report(), ready="#models:not([aria-busy])")
    page.click("#findings summary")
    assert str(folder) in page.wait_for_selector("#findings .finding").inner_text()
    assert "NaN" not in page.inner_text("main")


def test_a_file_that_is_cut_short_says_so(visit, fleet):
    page = visit(fleet[: fleet.index('id="data-facts-0"') + 50], ready="#failure")
    assert "truncated" in page.inner_text("#failure")


def test_a_search_by_architecture_and_an_open_model_have_a_link(visit, sql):
    modelindex.crawl(FIXTURES / "models")
    page = visit(modelindex.report())
    page.fill("[name=search]", "llamafor")
    llamas = sql("SELECT model FROM models WHERE architecture LIKE 'LlamaFor%'")
    assert page.locator(ROWS).count() == len(llamas) > 0
    page.click(f"{ROWS} >> text=sharded")
    page.wait_for_selector("#details[open]")
    page.reload()
    page.wait_for_selector("#details[open]")
    assert "model-00001-of-00003.safetensors" in page.inner_text("#details")
    assert (page.input_value("[name=search]"), page.locator(ROWS).count()) == ("llamafor", len(llamas))


def test_a_model_in_a_hub_cache_is_listed_by_its_name(visit, tmp_path):
    shutil.copytree(FIXTURES / "models/sharded", tmp_path / f"models--example--tiny/snapshots/{'abcd' * 10}")
    modelindex.crawl(tmp_path)
    cell = visit(modelindex.report()).locator(f"{ROWS} td").first
    assert cell.inner_text().split() == ["example/tiny", "revision", "abcdabc", "in", str(tmp_path)]
