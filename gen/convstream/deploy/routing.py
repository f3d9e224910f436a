"""Running nextpnr to its end: following its progress, and trying a fresh seed where it sticks."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from ..storage import cached
from ..tools import ToolError, yowasp, yowasp_version

Stages = Callable[[int, int, str], None]
"""Is told how much of the present stage is done, of how much, and what that stage is."""

SEEDS_TO_TRY = 4
"""A design that no route finishes with this many seeds is taken to be too full."""
LEAST_PATIENCE = 200_000
"""The router's steps without a new low in its unrouted wires, after which a route counts as stuck. A large design
gets twice as many steps as it has wires, if that is more. Steps, unlike seconds, are the same on every machine."""
REPORT = "report.json"

_ROUTER_STEP = re.compile(r"Info: +(\d+) \|[\d ]+\|[\d ]+\| +(\d+)\|")
"""A row of the router's table: its steps so far, two columns of other counts, and the wires still unrouted."""


class _StuckError(ToolError):
    pass


class RouteWatcher:
    """Reads nextpnr's log as it comes, tells `progress`, and raises ToolError if the route is stuck."""

    def __init__(self, seed: int, progress: Stages | None) -> None:
        self.seed, self.progress = seed, progress or (lambda *_: None)
        self.wires = self.fewest_left = self.step_of_fewest = 0
        self.progress(0, 1, f"Placing, seed {seed}")

    def __call__(self, line: str) -> None:
        if start := re.match(r"Info: Routing (\d+) arcs", line):
            self.wires = self.fewest_left = int(start[1])
        elif row := _ROUTER_STEP.match(line):
            step, left = int(row[1]), int(row[2])
            if left < self.fewest_left:
                self.fewest_left, self.step_of_fewest = left, step
            elif step - self.step_of_fewest > max(LEAST_PATIENCE, 2 * self.wires):
                raise _StuckError(f"the route stuck with {self.fewest_left:,} wires left")
            self.progress(self.wires - self.fewest_left, self.wires, f"Routing, seed {self.seed}")


@dataclass(frozen=True)
class Routed:
    """`folder` holds what nextpnr wrote. If it did not finish, `failure` says why."""

    folder: Path
    failure: str | None

    @property
    def clocks(self) -> dict[str, float]:
        """The MHz that each clock's paths allow, by the name of its wire."""
        return {
            name: each["achieved"] for name, each in json.loads((self.folder / REPORT).read_bytes())["fmax"].items()
        }


def route(command: list[str], inputs: Mapping[str, bytes], seed: int, progress: Stages | None) -> Routed:
    """Run a nextpnr command on the files `inputs`. A seed that is known to stick is not run again."""
    arguments = [*(word for word in command[1:] if word != "--quiet"), "--seed", str(seed)]
    arguments += ["--timing-allow-fail", "--report", REPORT]

    def run(folder: Path) -> str | None:
        for name, content in inputs.items():
            (folder / name).write_bytes(content)
        try:
            yowasp(command[0], arguments, folder, RouteWatcher(seed, progress))
        except ToolError as error:
            # Only nextpnr's own verdicts are kept: a crash or a full disk may not happen again.
            if not isinstance(error, _StuckError) and "ERROR:" not in error.output:
                raise
            return str(error)
        finally:
            for name in inputs:
                (folder / name).unlink()
        return None

    failure, folder = cached("board-routes", [dict(inputs), arguments, yowasp_version(command[0])], run)
    return Routed(folder, failure)
