"""From a wrapped design to a bitstream with the pip-installed tools, or to a project for the vendor's tool."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from convstream_boards import Board, Resources
from convstream_boards.families import vendor_family
from convstream_boards.shell import BoardTop
from convstream_hdl import ConvstreamError

from ..storage import cached
from ..synthesis import Sources, SynthReport, measure
from ..synthesis.flow import read_netlist, utilisation
from ..tools import ToolError, yowasp, yowasp_version

_SMALLER = "lower simd, pe or multipliers, or generate it with this board as its budget"
_ADVICE = {
    "block RAMs": "store less (narrower frames, fewer channels or filters, narrower types), or take a larger board",
}


@dataclass(frozen=True)
class Product:
    """`main` is the bitstream among the `files`, or the script that makes it. `used` includes the shell."""

    files: dict[str, bytes]
    main: str
    used: dict[str, tuple[int, int]] = field(default_factory=dict)
    max_mhz: float | None = None
    log: Path | None = None


def check_fit(board: Board, used: dict[str, tuple[int, int]]) -> None:
    if short := {name: amounts for name, amounts in used.items() if amounts[0] > amounts[1]}:
        needs = " and ".join(f"{count:,} {name} of {there:,}" for name, (count, there) in short.items())
        advice = "; ".join(dict.fromkeys(_ADVICE.get(name, _SMALLER) for name in short))
        raise ConvstreamError(f"the design does not fit the {board.name}: it needs {needs}; {advice}")


def against(board: Board, design: Resources) -> dict[str, tuple[int, int]]:
    names = "LUTs", "flip-flops", "block RAMs", "DSPs"
    pairs = zip(asdict(design).values(), asdict(board.capacity).values(), strict=True)
    return dict(zip(names, pairs, strict=True))


def _prepare(platform: Any, shell: str, name: str, **overrides: str) -> dict[str, bytes]:
    """The top level, the pin constraints and the scripts that Amaranth's platform writes."""
    plan = platform.prepare(BoardTop(shell), name, emit_src=False, **overrides)
    return {file: text if isinstance(text, bytes) else text.encode() for file, text in plan.files.items()}


def vendor_project(board: Board, sources: dict[str, bytes], shell: str, name: str) -> Product:
    platform = board.new_platform()
    for file, content in sources.items():
        platform.add_file(file, content)
    family = vendor_family(board.family)
    files = _prepare(platform, shell, name, **family.project_overrides)
    project = [f"{name}.{suffix}" for suffix in family.project_suffixes]
    return Product({file: files[file] for file in (*sources, *project)}, project[-1])


def synthesize(board: Board, sources: dict[str, bytes], shell: str, name: str) -> tuple[SynthReport, dict[str, bytes]]:
    """The report on the whole top level, and the platform's files."""
    files = _prepare(board.new_platform(), shell, name)
    read = [*(f'read_verilog "./{file}"' for file in sources if file.endswith(".v")), f"read_rtlil {name}.il"]
    design = Sources(name, sources | {f"{name}.il": files[f"{name}.il"]}, read)
    return measure(design, family=board.family, route=False), files


def netlist(report: SynthReport) -> bytes:
    """In Yosys's JSON format."""
    return json.dumps({"modules": {report.top: read_netlist(report.log.parent)}}).encode()


def bitstream(board: Board, sources: dict[str, bytes], shell: str, name: str, seed: int) -> Product:
    """Raises ConvstreamError unless the design fits and meets the board's clock. Every step is cached."""
    report, files = synthesize(board, sources, shell, name)
    used = against(board, Resources(report.luts, report.flip_flops, report.block_rams, report.dsps))
    check_fit(board, used)

    family = vendor_family(board.family)
    _, *commands = json.loads(files[f"build_{name}.json"])["commands"]
    router, packer = family.bitstream_commands(*commands)
    router += ["--freq", str(board.mhz), "--seed", str(seed), "--timing-allow-fail", "--report", "report.json"]
    inputs = {file: files[file] for argument in router if (file := argument.removeprefix("cst=")) in files}
    inputs[router[router.index("--json") + 1]] = netlist(report)
    main, log = f"{name}.{family.bitstream_suffix}", f"{name}.tim"

    def run(folder: Path) -> float:
        for file, content in inputs.items():
            (folder / file).write_bytes(content)
        try:
            yowasp(router[0], router[1:], folder)
        except ToolError as error:
            table = utilisation((folder / log).read_text(errors="replace"), family) if (folder / log).exists() else {}
            check_fit(board, table)
            raise ToolError(f"{error}; try another seed, or {_SMALLER} (see {folder / log})", error.output) from None
        yowasp(packer[0], packer[1:], folder)
        clocks = json.loads((folder / "report.json").read_bytes())["fmax"]
        for path in list(folder.iterdir()):
            if path.name not in (main, log):
                path.unlink()
        return min(clock["achieved"] for clock in clocks.values())

    mhz, folder = cached("bitstreams", [inputs, router, packer, yowasp_version(router[0])], run)
    if mhz < board.mhz:
        raise ConvstreamError(
            f"timing is not met: the design reaches {mhz:.1f} MHz, and the {board.name}'s clock is {board.mhz:g} MHz; "
            f"generate it with target {board.family}, try another seed, or lower simd and pe (see {folder / log})"
        )
    if cells := utilisation((folder / log).read_text(errors="replace"), family).get("logic cells"):
        used = {"logic cells": cells, "block RAMs": used["block RAMs"], "DSPs": used["DSPs"]}
    return Product({main: (folder / main).read_bytes()}, main, used, round(mhz, 2), folder / log)
