"""Every code block of the manual runs, and so does every example and notebook."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def by_name(path):
    return path.name


@pytest.mark.parametrize("page", PAGES, ids=by_name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text(encoding="utf-8"), {}
    for block in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        exec(compile(block, page.name, "exec"), names)
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", text):
        assert (page.parent / target).exists(), target


def test_the_example_prints_the_readmes_summary(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples" / "arctic_lake.py"))
    summary = capsys.readouterr().out.split("\n\n")[0]
    assert summary in (ROOT / "README.md").read_text(encoding="utf-8")
    assert (tmp_path / "arctic_lake.png").exists()


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=by_name)
def test_notebook(path, monkeypatch):
    # The density study takes fewer samples when CI is set.
    monkeypatch.setenv("CI", "true")
    notebook = nbformat.read(path, as_version=4)
    assert any(cell.get("outputs") for cell in notebook.cells)
    nbclient.execute(notebook, timeout=300)


def test_a_missing_extra_says_how_to_install_it():
    script = """
import sys
sys.modules["matplotlib"] = None
import compreg
lake = compreg.datasets.arctic_lake()
compreg.BetaModel.from_formula("sand ~ depth", lake).fit().plot_qq()
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "pip install matplotlib mpltern" in run.stderr.splitlines()[-1]
