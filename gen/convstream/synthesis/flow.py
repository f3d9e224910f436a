"""Yosys and nextpnr on any Verilog sources."""

import gzip
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from convstream_boards.families import VENDOR_FAMILIES
from convstream_boards.families.vendor import Router, VendorFamily
from convstream_hdl.errors import ConvstreamError, check_choice, check_int

from ..storage import cached
from ..tools import ToolError, yowasp, yowasp_version
from .harness import register_ports
from .names import Module, Names, numbered
from .report import Route, SynthReport
from .timing import least_limit, sdf_options

MAX_SEED = 2**31 - 1
"""A seed is kept within a signed 32-bit integer."""
MAX_JOBS = 256


@dataclass(frozen=True)
class Sources:
    """A design, held in memory.

    `files` maps relative paths to contents, ROM images included. `read` holds the Yosys commands that load
    them. Without it, each `.v` and `.sv` file goes through `read_verilog`.
    """

    top: str
    files: Mapping[str, bytes]
    read: Sequence[str] = ()
    clock: str = "clk"

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_$]*", self.top):
            raise ConvstreamError(f"top must be a Verilog identifier, not {self.top!r}")
        for name in self.files:
            if Path(name).is_absolute() or ".." in Path(name).parts or re.search(r'["\n\r]', name):
                raise ConvstreamError(f"a source must be a plain path inside the design's folder, not {name!r}")

    def write(self, folder: Path) -> None:
        for name, content in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)


def measure(
    sources: Sources,
    *,
    family: str,
    seeds: Sequence[int] = (1,),
    route: bool = True,
    flags: Sequence[str] = (),
    jobs: int = 1,
) -> SynthReport:
    """Synthesize `sources`, then route them once for each seed, `jobs` at a time, if the family has a router.

    `flags` are added to the family's Yosys `synth_*` command. Every step is cached.
    """
    vendor = VENDOR_FAMILIES[check_choice("family", family, VENDOR_FAMILIES)]
    seeds = list(dict.fromkeys(check_int("seed", seed, 1, MAX_SEED) for seed in seeds))
    jobs = check_int("jobs", jobs, 1, MAX_JOBS)
    for flag in flags:
        if not re.fullmatch(r"[\w-]+", flag):
            raise ConvstreamError(f"a Yosys flag must be one word, like -nowidelut, not {flag!r}")
    router = vendor.router if route and seeds else None
    tools = {name: yowasp_version(name) for name in (["yosys", router.tool] if router else ["yosys"])}

    cells, folder = _synthesize(sources, vendor, flags)
    routes: tuple[Route, ...] = ()
    untimed: tuple[str, ...] = ()
    if router:
        module = register_ports(read_netlist(folder), sources.clock, router)
        netlist = json.dumps({"modules": {"top": numbered(module)}}).encode()
        names = Names(module, vendor)
        with ThreadPoolExecutor(jobs) as pool:
            routes = tuple(pool.map(lambda seed: _route(netlist, module, names, vendor, router, seed), seeds))
        untimed = tuple(
            names.label(name, cell) or name for name, cell in module["cells"].items() if vendor.is_untimed(cell)
        )
    return SynthReport(
        top=sources.top,
        family=vendor.name,
        device=vendor.device,
        **vars(vendor.count(cells)),
        cells=cells,
        routes=routes,
        untimed=untimed,
        tools=tools,
        log=folder / "yosys.log",
    )


def _synthesize(sources: Sources, family: VendorFamily, flags: Sequence[str]) -> tuple[dict[str, int], Path]:
    """Return the number of cells of each type, and the folder that holds the netlist."""
    read = sources.read or [
        f'read_verilog {"-sv " if name.endswith(".sv") else ""}"./{name}"'
        for name in sources.files
        if name.endswith((".v", ".sv"))
    ]
    script = [
        *read,
        # The command stops before its `check` step, whose `autoname` would bury the user's names in invented ones.
        " ".join([family.synth_command, "-run :check -top", sources.top, *flags]),
        "delete t:$scopeinfo",
        "hierarchy -check -purge_lib",
        "blackbox =A:whitebox",
        "write_json ../netlist.json",
    ]

    def run(folder: Path) -> dict[str, int]:
        (folder / "sources").mkdir()
        sources.write(folder / "sources")
        (folder / "synth.ys").write_text("\n".join(script) + "\n", encoding="utf-8")
        yowasp("yosys", ["-q", "-l", "../yosys.log", "-s", "../synth.ys"], folder / "sources")
        module: Module = json.loads((folder / "netlist.json").read_bytes())["modules"][sources.top]
        (folder / "netlist.json").unlink()
        (folder / "netlist.json.gz").write_bytes(gzip.compress(json.dumps(module).encode(), 1))
        return dict(sorted(Counter(cell["type"] for cell in module["cells"].values()).items()))

    return cached("synthesis", [script, dict(sources.files), yowasp_version("yosys")], run)


def read_netlist(folder: Path) -> Module:
    """The top module that synthesis left in a folder of the cache, beside its log."""
    return json.loads(gzip.decompress((folder / "netlist.json.gz").read_bytes()))


def _route(netlist: bytes, module: Module, names: Names, family: VendorFamily, router: Router, seed: int) -> Route:
    """Place and route `netlist`, which is `module` with numbers for names."""
    options = [*router.options, *sdf_options(family), "--seed", str(seed)]
    options += ["--timing-allow-fail", "--json", "netlist.json"]

    def run(folder: Path) -> list[dict[str, Any]]:
        (folder / "netlist.json").write_bytes(netlist)
        try:
            yowasp(router.tool, [*options, "--report", "report.json", "--log", "nextpnr.log"], folder)
        except ToolError as error:
            _check_fit(error.output, family)
            raise
        finally:
            (folder / "netlist.json").unlink()
        paths = json.loads((folder / "report.json").read_bytes())["critical_paths"]
        clocked = [path["path"] for path in paths if "<async>" not in (path["from"], path["to"])]
        if not clocked:
            raise ConvstreamError("the design has no path from register to register, so it has no clock rate")
        return max(clocked, key=_delay)

    segments, folder = cached("routes", [netlist, options, yowasp_version(router.tool)], run)
    router_mhz = round(1000 / _delay(segments), 2)
    limit = least_limit(router_mhz, family, module, folder)
    return Route(
        seed=seed,
        mhz=limit.mhz,
        limited_by=limit.cause,
        router_mhz=router_mhz,
        path=names.path(segments),
        routing_ns=round(_delay([segment for segment in segments if segment["type"] == "routing"]), 2),
        log=folder / "nextpnr.log",
    )


def _delay(segments: list[dict[str, Any]]) -> float:
    return sum(segment["delay"] for segment in segments)


def utilisation(log: str, family: VendorFamily) -> dict[str, tuple[int, int]]:
    """What is used and what is available of each resource, from nextpnr's table."""
    rows = re.findall(r"(\w+):\s+(\d+)/\s*(\d+)\s+\d+%", log)
    return {family.router_resources.get(kind, kind): (int(used), int(available)) for kind, used, available in rows}


def _check_fit(log: str, family: VendorFamily) -> None:
    """Name the resources that ran out, if any did."""
    table = utilisation(log, family)
    if short := [f"{used:,} {name} of {there:,}" for name, (used, there) in table.items() if used > there]:
        raise ConvstreamError(f"the design does not fit the {family.device}: it needs {' and '.join(short)}")
