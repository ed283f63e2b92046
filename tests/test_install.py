"""The package as users get it. Its dependencies are borrowed from this environment, so nothing is downloaded."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def install(source, target):
    words = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--no-index", "--target", target, source]
    subprocess.run([sys.executable, "-m", "pip", *words], check=True)
    return {path.relative_to(target) for path in (target / "farshore").rglob("*.*") if path.suffix != ".pyc"}


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_the_demo_runs_from_a_wheel_and_a_git_url_gives_the_same_files(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "src", source / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    for words in ("init -q", "add .", "-c user.name=test -c user.email=test@example.org commit -qm test"):
        subprocess.run(["git", *words.split()], cwd=source, check=True)
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=source, check=True)
    files = install(next(source.glob("dist/*.whl")), tmp_path / "wheel")
    assert files == install(f"git+{source.as_uri()}", tmp_path / "git")
    assert files == {path.relative_to(source / "src") for path in source.glob("src/**/*.*")}

    program = """
import farshore.cli, farshore.demo, sys
assert "wheel" in farshore.__file__
farshore.demo.compare = lambda data, **settings: farshore.compare(data, **settings | {"seeds": 1})
sys.argv[1:] = ["demo"]
farshore.cli.main()
"""
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "wheel")}
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    scores = {
        name: float(score) for name, score in re.findall(r"^ (erm|mad|dsbf) +([\d.]+)", done.stdout, re.MULTILINE)
    }
    assert "synthetic" in done.stdout and scores["dsbf"] > scores["erm"] > 20 and scores["mad"] > 20
    assert (tmp_path / "runs" / "demo" / "report.html").is_file()
    assert re.search(r"^worn: (fails|uncertain)", done.stdout, re.MULTILINE)
    assert done.stdout.splitlines()[-1].startswith("The audit's report")


def test_generated_pages_are_current():
    for name, text in runpy.run_path(ROOT / "docs" / "generate.py")["pages"]().items():
        assert (ROOT / "docs" / name).read_text(encoding="utf-8") == text, "run `make docs`"


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(encoding="utf-8"), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w-]", "", each.lower().replace(" ", "-")) for each in headings], page.name
