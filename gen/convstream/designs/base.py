"""What every generated design provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from amaranth.lib import wiring
from numpy.typing import NDArray

from convstream_boards.families import family_for
from convstream_hdl.control import Controlled, ControlPlan
from convstream_hdl.edge import Edge, Ports, RegisterSlices
from convstream_hdl.params import Framing, Geometry

from ..files import PathLike
from ..names import check_name
from .options import DesignOptions, GeometryOptions

KINDS = {
    "address": "convstream.designs.address:AddressDesign.from_stored",
    "backward": "convstream.designs.backward:BackwardDesign.from_stored",
    "col2im": "convstream.designs.col2im:Col2imDesign.from_stored",
    "conv": "convstream.designs.conv:ConvDesign.from_stored",
    "engine": "convstream.designs.engine:EngineDesign.from_stored",
    "filter": "convstream.designs.filter:FilterDesign.from_stored",
    "mac": "convstream.designs.mac:MacDesign.from_stored",
    "network": "convstream.designs.network:NetworkDesign.from_stored",
    "window": "convstream.designs.window:WindowDesign.from_stored",
}
"""For each `kind` in a manifest, the call that builds the design again from its stored options."""

Frames = NDArray[np.int64]
"""A batch of frames, which the first axis counts."""


class Design(ABC):
    """A planned piece of hardware, with its reference in NumPy. Nothing is elaborated until it is written.

    A design never changes: each attribute is set once, and its arrays are read-only copies of those it was given.
    A subclass plans itself in its constructor, and passes on its options with every open choice settled, so that
    they give this very design again.
    """

    kind: ClassVar[str]
    """The design's key in KINDS."""
    Options: ClassVar[type[DesignOptions]]
    """The class that declares its options."""
    writer: ClassVar[Callable[["Design", Path], object]]
    """Generates a folder. That is the work of the layer above this one, so emit/folder.py sets it."""

    input: Framing | None
    """The main input stream, which the address unit lacks."""
    output: Framing
    cycles_per_frame: int
    """The cycles from one frame to the next, when frames follow each other and nothing stalls."""
    multipliers = 0
    """The DSP blocks that the hardware asks for."""
    most_latency = 0
    """For a design that can work on a frame for many periods, a bound on those cycles."""
    control: ControlPlan | None = None
    """The registers through which some of the datapath's inputs are set at run time."""
    memory: dict[str, Any] | None = None
    """For a design with a port to external memory, the manifest's entry on that."""
    folder: Path | None = None
    """Where the design was last written. It is only a note: that folder may since have been replaced."""

    def __init__(self, options: DesignOptions, **settled: Any) -> None:
        """Keep `options`, with the values in `settled` in place of those that were given."""
        self.name = check_name(options.name)
        self.family = family_for(settled.get("target") or options.target or "generic")
        values = vars(options) | settled | {"target": self.family.name, "output": None}
        self.options: Any = replace(options, **{each.name: _immutable(values[each.name]) for each in fields(options)})

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self) and name != "folder":
            raise AttributeError(f"a design's {name} cannot be changed: generate another design")
        if isinstance(value, np.ndarray):
            value.flags.writeable = False
        super().__setattr__(name, value)

    @abstractmethod
    def datapath(self) -> wiring.Component:
        """Return a new component with the streams `i` and `o`, and one for each side input.

        It counts its frames from reset. If it already knows where an output frame ends, it says so on `last`.
        """

    @abstractmethod
    def reference(self, frames: Frames) -> Frames:
        """Return what the hardware must give for a batch of input frames."""

    def core(self) -> wiring.Component:
        """Return a new Amaranth component: the datapath, inside whatever the options put around it."""
        return self.behind_ports() if self.tuser or self.control or self._has("register_ports") else self.datapath()

    def behind_ports(self) -> wiring.Component:
        """Return a new component that has the members which `ports` lists."""
        return RegisterSlices(self.edge(), self.ports) if self._has("register_ports") else self.edge()

    def edge(self) -> wiring.Component:
        """Return the datapath with its frame markers, and with no register slices yet."""
        if self.control:
            return Controlled(self.datapath(), self.ports, self.control)
        return Edge(self.datapath(), self.ports)

    @property
    def register_address_bits(self) -> int:
        """Above 0, there is an AXI4-Lite port with addresses of this width. Without `control`, the datapath has it."""
        return self.control.registers.address_bits if self.control else 0

    @property
    def register_values(self) -> dict[str, int]:
        """What each setting's register holds after reset, by name."""
        return {setting.name: setting.reset for setting in self.control.registers.settings} if self.control else {}

    @cached_property
    def ports(self) -> Ports:
        return Ports.of(
            self.input,
            self.side_inputs,
            list(self.outputs.values()),
            tuser=self.tuser,
            video=self._has("video"),
            register_address_bits=self.register_address_bits,
            memory=self.memory,
        )

    @property
    def outputs(self) -> dict[str, Framing]:
        """Every output stream by name. The first is `output`, and the datapath calls them `o`, `o1`, `o2` and so on."""
        return {"output": self.output}

    def references(self, frames: Frames) -> list[Frames]:
        """Return what each of `outputs` must give for a batch of input frames."""
        return [self.reference(frames)]

    @property
    def side_inputs(self) -> dict[str, Framing]:
        """The input streams beside the main one, such as weights. The stream `x` becomes the ports `s_axis_x_*`."""
        return {}

    def side_data(self, frames: int) -> dict[str, Frames]:
        """Return a batch for each side input, as needed for so many input frames."""
        return {}

    @property
    def reach(self) -> Geometry | None:
        """The window of the image on which each output depends, if that is the same all over the image."""
        return Geometry(**self.options.given(GeometryOptions)) if isinstance(self.options, GeometryOptions) else None  # type: ignore[attr-defined]

    def hardest_frames(self) -> list[Frames]:
        """Return inputs that stress this design more than random and constant ones do."""
        return []

    def facts(self) -> dict[str, Any]:
        """Return more entries for the manifest and the command line's summary."""
        return {}

    def notes(self) -> str:
        """Return more sections for the folder's README, in Markdown."""
        return ""

    def memory_image(self) -> bytes:
        """Return what the external memory must hold, for a design that has `memory`."""
        raise NotImplementedError

    def more_files(self) -> dict[str, bytes]:
        """Return more files for the folder by name, such as a C header."""
        return {}

    @property
    def tuser(self) -> bool:
        """Whether `s_axis_tuser` marks each input frame's first beat."""
        return self._has("tuser") or self._has("video")

    def _has(self, flag: str) -> bool:
        """Whether an option is on. A kind of design that does not take it has it off."""
        return bool(getattr(self.options, flag, False))

    @property
    def stored_options(self) -> dict[str, Any]:
        """The keywords of `from_stored` that give this very design: JSON values and integer arrays."""
        return self.options.given()

    @classmethod
    def from_stored(cls, **options: Any) -> Self:
        return cls(cls.Options(**options))

    def rebuilt(self, **changes: Any) -> Self:
        """Return the design that these other options give."""
        return self.from_stored(**self.stored_options | changes)

    def command(self) -> tuple[list[str], dict[str, Any]]:
        """Return the first words of the command that makes this design, and its options by their Python names."""
        return [self.kind], self.stored_options

    def write(self, folder: PathLike | None) -> Self:
        """Generate the folder, if one is given."""
        if folder is not None:
            Design.writer(self, Path(folder))
            self.folder = Path(folder)
        return self

    def __str__(self) -> str:
        sides = {f"{name} port": side for name, side in self.side_inputs.items()}
        streams = {"input": self.input, **sides, "output": self.output}
        rows = {name: str(framing) for name, framing in streams.items() if framing}
        rows |= {"cycles_per_frame": f"{self.cycles_per_frame:,}", "multipliers": str(self.multipliers)}
        rows |= {name: str(value) for name, value in self.facts().items()}
        heading = f"{self.name} for the {self.family.name} target" + (f", in {self.folder}" if self.folder else "")
        return "\n".join([heading, *(f"  {name.replace('_', ' '):<18}{value}" for name, value in rows.items())])

    def __repr__(self) -> str:
        return f"<{self.kind} design {self.name!r}: {self.cycles_per_frame} cycles, {self.multipliers} multipliers>"


def _immutable(value: Any) -> Any:
    """Return `value`, or a copy of it if its owner could still change it."""
    if isinstance(value, np.ndarray) and value.flags.writeable:
        value = value.copy()
        value.flags.writeable = False
    return tuple(map(_immutable, value)) if isinstance(value, list) else value
