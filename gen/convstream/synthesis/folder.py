"""Synthesis of a generated folder."""

from collections.abc import Sequence

from convstream_boards.families import MEASURED_ON, VENDOR_FAMILIES, VendorFamily, vendor_family
from convstream_hdl.cells import GENERIC
from convstream_hdl.errors import ConvstreamError, check_choice

from ..designs import Design
from ..emit.manifest import Folder, opened
from ..emit.memories import check_rom_files
from ..files import PathLike
from .flow import Sources, measure
from .report import SynthReport


def synth(
    folder: PathLike | Design | Folder,
    *,
    family: str | None = None,
    seeds: Sequence[int] = (1,),
    route: bool = True,
    flags: Sequence[str] = (),
    jobs: int = 1,
) -> SynthReport:
    """Report the size, clock and critical path of a generated folder, which is only read.

    `family` is ecp5, ice40, gowin or xilinx. It defaults to the folder's target, and to ecp5 for a generic one.
    The other options are those of `measure`.
    """
    with opened(folder) as stored:
        family = family_of(stored, family).name
        sources = Sources(stored.top, stored.read("files", "data_files"))
        check_rom_files(b"".join(stored.read("files").values()), sources.files)
    return measure(sources, family=family, seeds=seeds, route=route, flags=flags, jobs=jobs)


def family_of(folder: Folder, asked: str | None, for_generic: VendorFamily = MEASURED_ON) -> VendorFamily:
    """The family that was asked for, if the folder suits it, or else the one that the folder was generated for."""
    target = folder.manifest["target"]
    family = vendor_family(check_choice("family", asked, VENDOR_FAMILIES) if asked else target, for_generic)
    if target not in (GENERIC.name, family.name):
        raise ConvstreamError(
            f"the design was generated for {target}; for {family.name}, generate it with that target or {GENERIC.name}"
        )
    return family
