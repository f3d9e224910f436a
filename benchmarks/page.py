"""The generated tables of docs/benchmarks.md."""

import os
import platform
from collections.abc import Iterable, Sequence
from pathlib import Path

PAGE = Path(__file__).resolve().parents[1] / "docs" / "benchmarks.md"


def line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def cells(row: str) -> list[str]:
    return [cell.strip() for cell in row.split("|")[1:-1]]


def heading(columns: Sequence[str]) -> list[str]:
    return [line(columns), line("---" for _ in columns)]


def machine() -> str:
    cores = f"{os.cpu_count()} {platform.machine()} cores"
    return f"{cores}, {platform.system()}, Python {platform.python_version()}"


def read_block(page: Path, name: str) -> list[str]:
    """The lines between `<!-- name -->` and `<!-- /name -->`."""
    return _split(page, name)[1]


def write_block(page: Path, name: str, lines: Sequence[str]) -> None:
    before, _, after = _split(page, name)
    page.write_text("\n".join([*before, *lines, *after, ""]), encoding="utf-8")


def read_rows(page: Path, name: str) -> dict[str, str]:
    """The lines of that block's table, by the name in backquotes that each starts with."""
    return {row.split("`")[1]: row for row in read_block(page, name) if row.startswith("| `")}


def replace_row(
    page: Path, name: str, columns: Sequence[str], order: Iterable[str], row: str, footer: Sequence[str] = ()
) -> None:
    """Put the line `row` in place of the one of its name. The other rows that `order` names stay, in that order."""
    rows = read_rows(page, name) | {row.split("`")[1]: row}
    write_block(page, name, [*heading(columns), *(rows[key] for key in order if key in rows), *footer])


def _split(page: Path, name: str) -> tuple[list[str], list[str], list[str]]:
    lines = page.read_text(encoding="utf-8").splitlines()
    start, stop = lines.index(f"<!-- {name} -->") + 1, lines.index(f"<!-- /{name} -->")
    return lines[:start], lines[start:stop], lines[stop:]
