import base64
import io
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
import tiny_runs
from PIL import Image
from runs import cli
from site_data import filled, rows, trained, write

import farshore
from farshore.sites.addresses import read_sites
from farshore.sites.labels import read_labels
from farshore.sites.measuring import measure
from farshore.sites.site_labels import labels_by_site

QUIET = "--disable-background-networking --disable-component-update --disable-sync --disable-quic --no-first-run"


@pytest.fixture(scope="module")
def browser():
    """One for all tests. Their pages lie in different folders, and so share no stored labels."""
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    with playwright.sync_playwright() as driver:
        launched = driver.chromium.launch(executable_path=chromium, args=QUIET.split())
        yield launched.new_context(viewport={"width": 360, "height": 740})
        launched.close()


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a tab on `s.html`. It must raise no error, fetch nothing, and fit a phone."""
    errors, requests = [], []

    def tab():
        page = browser.new_page()
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "s.html").as_uri())
        return page

    yield tab
    widths = [page.evaluate("document.documentElement.scrollWidth") for page in browser.pages]
    for page in browser.pages:
        page.close()
    assert errors == [] and all(url.startswith(("file:", "data:", "blob:")) for url in requests)
    assert max(widths) <= 360


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def saved(page, path, button="#save"):
    with page.expect_download() as download:
        page.click(button)
    download.value.save_as(path)
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def labels_of(run, path):
    return read_labels(path, run._opened.model, run._opened.reading({}))


def test_keys_new_classes_undo_reload_and_save(opened, tmp_path):
    run, note = trained(), '</script><img src=x onerror="alert(1)">'
    site = rows(40, 1).assign(**{f"column {n}": n for n in range(40)}, note=note)
    picked = run.suggest(write(tmp_path / 'a, "b".csv', site), count=5, out=tmp_path / "s.csv")
    page = opened()
    assert note in page.inner_text("#sample")
    assert page.evaluate("$('sample').scrollHeight <= $('sample').clientHeight"), "a row is shown whole"
    press(page, "1", "3", "u", "2", "ArrowRight", "Enter")
    page.keyboard.type("-új, 1\n")
    page.reload()
    assert page.inner_text("#place") == "Sample 5 of 5"
    press(page, "4", "1", "2")  # The last two find no sample.
    press(page, *["ArrowLeft"] * 4, "Enter", "Enter", "Enter", "Enter")
    table = saved(page, tmp_path / "saved.csv")
    assert table["label"].tolist() == ["'=bee", "ant", "", "'-új, 1", "'-új, 1"]
    assert table[["input", "sample"]].to_numpy().tolist() == picked[["input", "sample"]].to_numpy().tolist()
    assert labels_of(run, tmp_path / "saved.csv").new_classes == ["-új, 1"]
    assert labels_of(run, table.drop(columns="new_class")).new_classes == []


def test_typed_numbers_survive_skip_reload_and_save(opened, tmp_path):
    source = write(tmp_path / "site.csv", rows(40, 1))
    trained("linear", "size").suggest(source, count=5, out=tmp_path / "s.csv")
    page = opened()
    page.keyboard.type("12,5\n\n-3")
    page.click("#next")
    page.keyboard.type("4 kg\n")
    assert "Write a number" in page.inner_text("#message")
    page.reload()
    assert page.input_value("#field") == "4 kg"
    page.fill("#field", "4")
    assert saved(page, tmp_path / "saved.csv")["label"].tolist() == ["12.5", "-3", "4", "", ""]


def test_two_tabs_and_a_second_suggest_lose_no_label(opened, tmp_path):
    run, source, out = trained(), write(tmp_path / "site.csv", rows(40, 1)), tmp_path / "s.csv"
    run.suggest(source, count=3, purpose="measuring", out=out)
    first, second = opened(), opened()
    press(first, "2")
    press(second, "ArrowRight", "3")
    first.locator("#message", has_text="2 of 3").wait_for()
    press(first, "ArrowRight", "2")
    run.suggest(source, count=4, purpose="measuring", out=out)
    first.reload()
    assert saved(first, tmp_path / "saved.csv")["label"].tolist() == ["ant", "Çat", "ant", ""]

    run.suggest(write(source, rows(40, 2)), count=4, purpose="measuring", out=out)  # Other samples under the old names.
    first.reload()
    assert "0 of 4" in first.inner_text("#message")
    assert sorted(saved(first, tmp_path / "old.csv", "#earlier button")["label"]) == ["ant", "ant", "Çat"]


def test_digits_as_classes_stand_for_themselves(opened, tmp_path):
    table = rows(80, 0).drop(columns="size").assign(domain="home", label=["0", "1", "4", "12"] * 20)
    run = farshore.train(table, labeled="home", method="linear", target_type="class", out=tmp_path / "r", report=False)
    run.suggest(write(tmp_path / "site.csv", rows(9, 1)), count=4, out=tmp_path / "s.csv")
    press(page := opened(), "4", "3", "0", "1", "2", "Enter", "1", "Enter")
    assert saved(page, tmp_path / "saved.csv")["label"].tolist() == ["4", "0", "12", "1"]


@pytest.mark.parametrize(("purpose", "files"), [("learning", 1), ("measuring", 1), ("measuring", 2)])
def test_the_printed_command_runs_on_the_download(purpose, files, opened, tmp_path, capsys, monkeypatch):
    run = shutil.copytree(trained().path, tmp_path / "my run")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    names = [write(tmp_path / f"{n}" / "a site's.csv", rows(30, n).assign(key=range(30))) for n in range(files)]
    flags = "--for", purpose, "--count", 6, "--id-column", "key", "--out", "s.csv"
    printed = cli(capsys, "suggest", run.name, *names, *flags).out.splitlines()[-1].strip()
    press(page := opened(), *"121212")
    saved(page, tmp_path / "Downloads" / "s (1).csv")
    assert "Downloads" in page.inner_text("#where") and page.inner_text("#command") == printed
    monkeypatch.chdir(tmp_path / "0")
    found = cli(capsys, *shlex.split(printed)[1:], "--json").json
    assert [each["labeled"] for each in found.get("sites", {"": found.get("update")}).values()] == [6]


@pytest.mark.parametrize(
    ("label", "settings"), [("label", {}), ("label", {"metric": "balanced-accuracy"}), ("size", {"metric": "rmse"})]
)
def test_the_page_and_the_audit_agree(label, settings, opened, tmp_path):
    run, site = trained("linear", label, **settings), rows(300, 1).drop(range(0, 200, 3)).reset_index(drop=True)
    site.loc[::17, "label"] = "ant"
    limit, source = 0.7 if label == "label" else 1.0, write(tmp_path / "site.csv", site)
    run.suggest(source, count=80, purpose="measuring", limit=limit, out=tmp_path / "s.csv")
    page, table = opened(), pd.read_csv(filled(tmp_path / "s.csv", site, label), dtype=str)
    assert "model says" not in page.inner_text("main") and "Not settled" in page.inner_text("#verdict")
    model, reading = run._opened.model, run._opened.reading({})
    data, truth = read_sites({"s": source}, reading, run.classes), table["label"].to_numpy()
    turns, odd = np.arange(80), np.where(np.arange(80) == 5, "other" if label == "label" else "9000", truth)
    for given in (
        np.where(turns < 7, truth, ""),
        np.where((turns % 9 > 0) & (turns < 40) | (turns > 77), odd, ""),
        truth,
    ):
        file = labels_of(run, table.assign(label=given))
        expected = measure(model, labels_by_site(file, model, reading, data)["s"], limit)
        page.evaluate("given => { given.forEach((label, at) => write(at, label)); go(0); }", given.tolist())
        found = page.evaluate("measure(labels)")
        assert [found["estimate"], *found["interval"]] == pytest.approx([expected.estimate, *expected.interval])
        assert page.get_attribute("#verdict", "class") == expected.verdict
    page.evaluate("write(79, ''); go(79)")
    assert expected.verdict != "uncertain" and "you can stop" in page.inner_text("#message")


def test_images_zoom_to_full_size(opened, tmp_path):
    Image.linear_gradient("L").resize((1500, 900)).save(tmp_path / "large.png")
    tiny_runs.run("convnet").suggest(tmp_path / "large.png", out=tmp_path / "s.csv")
    (page := opened()).click("#sample img")
    assert page.evaluate("[$('zoom').firstChild.naturalWidth, $('zoom').firstChild.clientWidth]") == [1500, 1500]
    press(page, "1", "Escape")
    assert "0 of 1" in page.inner_text("#message") and not page.is_visible("#zoom")


def test_recordings_have_names_values_and_a_time_axis(opened, tmp_path):
    for number in range(6):
        level = 9.8 * (number % 2)
        readings = np.random.default_rng(number).normal([level, 50], 0.01, (101, 2))
        (folder := tmp_path / "data" / "a" / f"pose{number % 2}").mkdir(parents=True, exist_ok=True)
        table = pd.DataFrame(readings, columns=["gravity", "<pulse>"]).assign(time=np.arange(101) * 0.04)
        table.to_csv(folder / f"{number}.csv", index=False)
    run = farshore.train(tmp_path / "data", labeled="a", method="erm", epochs=1, out=tmp_path / "r", report=False)
    run.suggest(tmp_path / "data" / "a", purpose="measuring", out=tmp_path / "s.csv")
    page, heights = opened(), set()
    for _ in range(6):
        texts = page.locator("#sample text").all_text_contents()
        assert {"0", "2", "4"} <= set(texts) and any(text.startswith("<pulse> mean 50") for text in texts)
        lying = any(text.startswith(("gravity mean 9.8", "gravity mean 9.79")) for text in texts)
        heights.add((lying, round(page.evaluate("document.querySelector('.curve').getBBox().y") / 20)))
        press(page, "1")
    assert len(heights) == len({height for _, height in heights}) == 2, "a level is drawn at its own height"


def test_quiet_sound_plays_by_itself_at_a_usable_level(opened, toy, tmp_path):
    soundfile = pytest.importorskip("soundfile")
    run = farshore.train(**toy("audio") | {"epochs": 1}, method="erm", out=tmp_path / "r")
    for pitch in 1, 2:
        soundfile.write(tmp_path / f"{pitch}.wav", 1e-3 * np.sin(np.arange(32_000) * pitch / 10), 16_000, "FLOAT")
    run.suggest(sorted(tmp_path.glob("*.wav")), out=tmp_path / "s.csv")
    press(page := opened(), "1")
    page.evaluate("new Promise(done => document.querySelector('audio').ontimeupdate = done).then(() => null)")
    wave = soundfile.read(io.BytesIO(base64.b64decode(page.get_attribute("audio", "src").partition(",")[2])))[0]
    assert wave.std() == pytest.approx(0.1, rel=0.05) and "+43 dB" in page.inner_text("#sample")


def test_tags_are_switched_typed_and_none(opened, tmp_path):
    table = rows(60, 0).drop(columns="size").assign(domain="home", label=["red;big", "red", "none"] * 20)
    run = farshore.train(
        table, labeled="home", method="linear", target_type="multilabel", out=tmp_path / "r", report=False
    )
    run.suggest(write(tmp_path / "site.csv", rows(9, 1)), count=3, out=tmp_path / "s.csv")
    press(page := opened(), "1", "2", "ArrowRight", "1", "1", "ArrowRight", "Enter")
    page.keyboard.type("RED; wet")
    assert saved(page, tmp_path / "saved.csv")["label"].tolist() == ["big;red", "none", "red;wet"]
    assert labels_of(run, tmp_path / "saved.csv").new_classes == ["wet"]
