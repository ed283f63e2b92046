import shutil

import pandas as pd
import pytest
import tiny_runs
from site_data import rows, trained, write

QUIET = "--disable-background-networking --disable-component-update --disable-sync --disable-quic --no-first-run"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield (launched := driver.chromium.launch(executable_path=chromium, args=QUIET.split()))
        launched.close()


@pytest.fixture
def page(browser):
    """It must raise no error, and fetch nothing."""
    opened, errors, requests = browser.new_page(viewport={"width": 360, "height": 740}), [], []
    opened.on("console", lambda message: errors.append(message.text))
    opened.on("pageerror", lambda error: errors.append(error))
    opened.on("request", lambda request: requests.append(request.url))
    yield opened
    assert opened.evaluate("document.documentElement.scrollWidth") <= 360
    opened.close()
    assert errors == [] and all(url.startswith(("file:", "data:", "blob:")) for url in requests)


def saved(page, path):
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(path)
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def test_keys_new_classes_undo_reload_and_save(page, tmp_path):
    run, note = trained(), '</script><img src=x onerror="alert(1)">'
    picked = run.suggest(write(tmp_path / 'a, "b".csv', rows(40, 1).assign(note=note)), count=5, out=tmp_path / "s.csv")
    page.goto((tmp_path / "s.html").as_uri())
    assert note in page.inner_text("#sample")
    for key in "1", "3", "u", "2", "ArrowRight", "Enter":
        page.keyboard.press(key)
    page.keyboard.type("-új, 1\n")
    page.reload()
    assert page.inner_text("#place") == "Sample 5 of 5"
    page.keyboard.press("4")
    table = saved(page, tmp_path / "saved.csv")
    assert table["label"].tolist() == ["'=bee", "ant", "", "'-új, 1", "'-új, 1"]
    assert table["input"].tolist() == picked["input"].tolist() and set(table["purpose"]) == {"learning"}
    assert run.update(tmp_path / "saved.csv", out=tmp_path / "b").classes == [*run.classes, "-új, 1"]


def test_numbers_are_checked_and_measuring_hides_the_answer(page, tmp_path):
    source = write(tmp_path / "site.csv", rows(40, 1))
    trained("linear", "size").suggest(source, count=3, purpose="measuring", out=tmp_path / "s.csv")
    page.goto((tmp_path / "s.html").as_uri())
    assert "model says" not in page.inner_text("main")
    page.keyboard.type("12,5\n-3\n4 kg\n")
    assert "Write a number" in page.inner_text("#message")
    assert saved(page, tmp_path / "saved.csv")["label"].tolist() == ["12.5", "-3", ""]


def test_images_are_shown(page, tmp_path):
    tiny_runs.run("convnet").suggest(tiny_runs.data("image") / "t", count=2, out=tmp_path / "s.csv")
    page.goto((tmp_path / "s.html").as_uri())
    assert page.evaluate("document.images[0].naturalWidth > 0 && document.images[0].clientHeight > 200")
