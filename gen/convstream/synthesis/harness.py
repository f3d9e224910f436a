"""A register on every port of a synthesized netlist.

The registers are added after synthesis, so they are never counted, and never merge with the design's logic.
An input's register holds its own value and an output's drives nothing. nextpnr removes neither, so every path
is timed and the clock is the only port that needs a pin.
"""

from itertools import count
from typing import Any

from convstream_boards.families.vendor import Router
from convstream_hdl.errors import ConvstreamError

from .names import Module, wires


def register_ports(module: Module, clock: str, router: Router) -> Module:
    """Return `module` with only the `clock` port left."""
    ports = module["ports"]
    if clock not in ports:
        raise ConvstreamError(f"the design has no clock port named {clock}, so it cannot be timed")
    used = {bit for cell in module["cells"].values() for bit in wires(cell)}
    fresh = count(1 + max(used | {b for port in ports.values() for b in port["bits"] if isinstance(b, int)}))
    cells, netnames = dict(module["cells"]), dict(module["netnames"])
    for name, port in ports.items():
        outputs = []
        for index, bit in enumerate(port["bits"]):
            outputs.append(next(fresh) if port["direction"] == "output" else bit)
            if name != clock and bit in used:
                cells[f"$harness${name}${index}"] = _flip_flop(router, ports[clock]["bits"], bit, outputs[-1])
        netnames[f"port {name}"] = {"bits": outputs}
    return {"ports": {clock: ports[clock]}, "cells": cells, "netnames": netnames}


def _flip_flop(router: Router, clock: list[int], data: int, output: int) -> dict[str, Any]:
    return {
        "type": router.flip_flop,
        "parameters": dict(router.parameters),
        "port_directions": {router.clock_pin: "input", router.data_pin: "input", "Q": "output"},
        "connections": {router.clock_pin: clock, router.data_pin: [data], "Q": [output]},
    }
