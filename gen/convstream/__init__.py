"""Streaming convolution hardware, checked bit for bit against NumPy.

Each name is imported on first use, which keeps the command line quick to start.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from convstream_hdl import ConvstreamError as ConvstreamError

    from .checks.proofs import prove as prove
    from .checks.soaking import soak as soak
    from .deploy.building import build as build
    from .designs import Design as Design
    from .designs.address import address as address
    from .designs.backward import backward as backward
    from .designs.col2im import col2im as col2im
    from .designs.conv import conv as conv
    from .designs.mac import mac as mac
    from .designs.network import compile as compile
    from .designs.window import window as window
    from .edges import demo as demo
    from .explaining import explain as explain
    from .packing import pack_weights as pack_weights
    from .running import run as run
    from .sim.verifying import verify as verify
    from .sweeps import sweep as sweep
    from .synthesis import synth as synth

_HOMES = {
    "ConvstreamError": "convstream_hdl.errors",
    "Design": ".designs",
    "address": ".designs.address",
    "build": ".deploy.building",
    "backward": ".designs.backward",
    "col2im": ".designs.col2im",
    "compile": ".designs.network",
    "conv": ".designs.conv",
    "demo": ".edges",
    "explain": ".explaining",
    "mac": ".designs.mac",
    "pack_weights": ".packing",
    "prove": ".checks.proofs",
    "run": ".running",
    "soak": ".checks.soaking",
    "sweep": ".sweeps",
    "synth": ".synthesis",
    "verify": ".sim.verifying",
    "window": ".designs.window",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "reference":
        return import_module(".reference", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "reference"]
