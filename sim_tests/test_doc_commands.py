"""Each command that the manual shows exists, and takes the options that it is shown with."""

import re
from pathlib import Path

import pytest

from convstream.cli import main

ROOT = Path(__file__).resolve().parents[1]
MANUAL = "\n".join(page.read_text() for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))])
SHOWN = re.findall(
    r"(?:^|`)convstream ([a-z0-9-]+)([^`#\n]*)",
    "\n".join(re.findall(r"```sh\n.*?```|`convstream [^`]*`", MANUAL.replace("\\\n", ""), re.S)),
    re.M,
)


@pytest.mark.parametrize("command", sorted({command for command, _ in SHOWN}))
def test_the_options_exist(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    offered = set(re.findall(r"--[a-z-]+", capsys.readouterr().out))
    used = {option for name, rest in SHOWN if name == command for option in re.findall(r"--[a-z-]+", rest)}
    assert used <= offered
