"""The `build` call."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from amaranth.build.run import LocalBuildProducts

from convstream_boards import BOARDS, Board, Resources, board_for
from convstream_boards.families import vendor_family
from convstream_boards.shell import bit_cycles
from convstream_boards.shell.protocol import BAUD
from convstream_hdl.cells import GENERIC
from convstream_hdl.errors import ConvstreamError, check_int

from ..designs import Design
from ..emit.manifest import FolderSource, opened
from ..emit.overwrite import digest, replace_files
from ..files import PathLike, reading
from ..options import Help
from ..synthesis.flow import MAX_SEED
from . import flows
from .wrapping import identity, shell_name, wrapped_sources

RECORD = "build.json"
FORMAT = 1


@dataclass(frozen=True)
class Build:
    """`path` is the bitstream or, where no open tool can make one, the vendor tool's script.

    `used` has the amount taken and the amount there is of each resource, the serial shell included.
    `max_mhz` is the fastest clock that the routed design allows.
    """

    board: Board
    path: Path
    baud: int
    used: dict[str, tuple[int, int]]
    max_mhz: float | None
    log: Path | None
    programmed: bool

    def __str__(self) -> str:
        if self.max_mhz is None:
            family = vendor_family(self.board.family)
            return (
                f"Wrote a {family.vendor_tool} project for the {self.board.name}, with a link of {self.baud:,} baud\n"
                f"Build it in {self.path.parent} with: {family.project_command} {self.path.name}"
            )
        rows = {name: f"{count:,} of {there:,}" for name, (count, there) in self.used.items()}
        rows["clock"] = f"{self.board.mhz:g} MHz, met: the design allows {self.max_mhz:.1f} MHz"
        rows["serial link"] = f"{self.baud:,} baud"
        heading = f"Built {self.path} for the {self.board.name}" + ", and loaded it" * self.programmed
        return "\n".join([heading, *(f"  {name:<13}{value}" for name, value in rows.items())])


def boards() -> str:
    """Return a line for each board, with its clock and what it holds."""
    return "\n".join(f"{name:<14}{each.family:<8}{each.mhz:3g} MHz  {each.capacity}" for name, each in BOARDS.items())


def build(
    folder: FolderSource,
    *,
    board: Annotated[str | Board, Help("One of those that `convstream boards` lists.", "NAME")],
    output: Annotated[PathLike | None, Help("The folder to build in.", "DIR", "DIR/NAME")] = None,
    baud: Annotated[int, "The serial link's rate."] = BAUD,
    seed: Annotated[int, "For placement."] = 1,
    program: Annotated[bool, "Load the bitstream with the board's programmer."] = False,
) -> Build:
    """Wrap a design with clock, reset and the serial link, and make a bitstream that fits and meets timing.

    `output` defaults to a folder named after the board, inside the design's. `seed` is the placer's.
    `program` loads the bitstream with the board's usual programmer.
    """
    board = board_for(board)
    cycles, family = bit_cycles(board.mhz, baud), vendor_family(board.family)
    open_tools = family.bitstream_suffix is not None
    check_int("seed", seed, 1, MAX_SEED)
    if program and not open_tools:
        raise ConvstreamError(
            f"the {board.name} needs {family.vendor_tool}: build without program, then run its script"
        )
    if output is None and isinstance(folder, Design) and folder.folder is None:
        raise ConvstreamError("the design has no folder to build in: give an output")
    with opened(folder) as stored:
        home = folder.folder if isinstance(folder, Design) and folder.folder else stored.path
        target = Path(home / board.name if output is None else output)
        board.check_target(stored.manifest["target"])
        if stored.manifest["target"] != GENERIC.name or not open_tools:
            flows.check_fit(board, flows.against(board, Resources(dsps=stored.manifest.get("multipliers", 0))))
        earlier = _generated(target)
        sources, shell, name = wrapped_sources(stored, cycles), shell_name(stored), f"{stored.top}_board"
        record = {"format": FORMAT, "board": board.name, "baud": baud, "identity": identity(stored).hex()}
    if not open_tools:
        product = flows.vendor_project(board, sources, shell, name)
    else:
        product = flows.bitstream(board, sources, shell, name, seed)
    record |= {"file": product.main, "mhz": board.mhz, "max_mhz": product.max_mhz, "used": product.used}
    record["generated"] = {file: digest(content) for file, content in product.files.items()}
    replace_files(target, product.files | {RECORD: json.dumps(record, indent=2).encode() + b"\n"}, earlier)
    if program:
        _program(board, target / product.main)
    return Build(board, target / product.main, baud, product.used, product.max_mhz, product.log, program)


def _generated(folder: Path) -> dict[str, str] | None:
    path = folder / RECORD
    if not os.path.exists(path):
        return None
    with reading(path, "the record of a build"):
        record = json.loads(path.read_bytes())
        if record["format"] > FORMAT:
            raise ConvstreamError(f"{path} has format {record['format']}, which needs a newer convstream")
        return dict(record["generated"])


def _program(board: Board, bitstream: Path) -> None:
    try:
        board.new_platform().toolchain_program(LocalBuildProducts(str(bitstream.parent)), bitstream.stem)
    except OSError as error:
        raise ConvstreamError(f"built {bitstream}, but cannot run {error.filename}: {error.strerror}") from None
    except subprocess.CalledProcessError as error:
        raise ConvstreamError(
            f"built {bitstream}, but {error.cmd[0]} failed with status {error.returncode}: is the board plugged in?"
        ) from None
