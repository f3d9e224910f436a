"""The manual's links lead somewhere, and its first examples run."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    return {
        re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
        for title in re.findall(r"^#+ (.*)", page.read_text(), re.M)
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


@pytest.mark.ci
@pytest.mark.parametrize("page", ["README.md", "docs/api.md", "docs/filters.md", "docs/sweeps.md", "docs/tutorial.md"])
def test_python_blocks(page, tmp_path, monkeypatch, need):
    """A page's blocks are one session. One with a title is saved under that name, and run as a script."""
    need("iverilog")
    monkeypatch.chdir(tmp_path)
    session = {}
    for title, block in re.findall(r'```python(?: title="(.*?)")?\n(.*?)```', (ROOT / page).read_text(), re.S):
        if title:
            Path(title).write_text(block)
            assert "PASS=1" in subprocess.check_output([sys.executable, title], text=True)
        else:
            exec(block, session)
    assert list(tmp_path.rglob("manifest.json"))


@pytest.mark.parametrize(
    ("script", "printed"),
    [
        ("amaranth_blocks.py", "48 pixels match NumPy"),
        pytest.param("video_filter.py", "to 0x08 (width)", marks=pytest.mark.ci),
        pytest.param("first_layer.py", "OK:", marks=pytest.mark.ci),
    ],
)
def test_examples(script, printed, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [script])
    runpy.run_path(str(ROOT / "examples" / script))
    assert printed in capsys.readouterr().out
