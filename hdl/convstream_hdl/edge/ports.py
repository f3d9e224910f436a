"""A design's list of ports. The top level, the manifest, the benches and the simulators all read it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

from amaranth import Value
from amaranth.lib.wiring import In, Member, Out, Signature

from ..params import Framing


@dataclass(frozen=True)
class Pin:
    """One port of the top Verilog module."""

    name: str
    is_input: bool
    bits: int
    meaning: str
    path: tuple[str, ...]
    """The attributes that lead from an `Edge` to the signal behind this pin."""

    def signal_of(self, component: Any) -> Value:
        return Value.cast(reduce(getattr, self.path, component))


@dataclass(frozen=True)
class Stream:
    """An AXI4-Stream port."""

    prefix: str
    """What its pins' names start with, such as `s_axis`."""
    member: str
    """Its name in the datapath and in the `Edge`, such as `i`. Its markers are the Edge's `i_tuser` and `i_tlast`."""
    is_input: bool
    framing: Framing
    tuser: bool = False
    """Whether it has `tuser`, which is high with a frame's first beat."""
    tlast_every: int | None = None
    """If it has `tlast`, that is high with the last of every so many beats: those of a frame, or of a line."""

    @property
    def members(self) -> dict[str, Member]:
        flow = In if self.is_input else Out
        return {self.member: flow(self.framing.signature)} | {pin.path[0]: flow(1) for pin in self.markers}

    @property
    def markers(self) -> list[Pin]:
        """The pins `tlast` and `tuser`, or those of them that this stream has."""
        ended = "frame" if self.tlast_every == self.framing.beats else "line"
        meanings = {"tlast": f"High with a {ended}'s last beat"} if self.tlast_every else {}
        meanings |= {"tuser": "High with a frame's first beat"} if self.tuser else {}
        return [
            Pin(f"{self.prefix}_{name}", self.is_input, 1, meaning, (f"{self.member}_{name}",))
            for name, meaning in meanings.items()
        ]

    @property
    def pins(self) -> list[Pin]:
        prefix, member, framing = self.prefix, self.member, self.framing
        carried = f"Sets of {member}" if self.is_input and member != "i" else str(framing)
        return [
            Pin(f"{prefix}_tdata", self.is_input, framing.port_bits, carried, (member, "payload")),
            Pin(f"{prefix}_tvalid", self.is_input, 1, "A beat is on offer", (member, "valid")),
            Pin(f"{prefix}_tready", not self.is_input, 1, "A beat can be taken", (member, "ready")),
            *self.markers,
        ]


@dataclass(frozen=True)
class Flag:
    """An output that is high for one cycle each time that something happens."""

    name: str
    meaning: str

    @property
    def members(self) -> dict[str, Member]:
        return {self.name: Out(1)}

    @property
    def pins(self) -> list[Pin]:
        return [Pin(self.name, False, 1, self.meaning, (self.name,))]


@dataclass(frozen=True)
class RegisterPort:
    """An AXI4-Lite slave of 32 data bits, `s_axil_*`. It is the member `axil` of the datapath and of the `Edge`."""

    address_bits: int

    @property
    def signature(self) -> Signature:
        """The bus as its master sees it."""
        channels = {
            "aw": (Out, {"addr": self.address_bits}),
            "w": (Out, {"data": 32, "strb": 4}),
            "b": (In, {"resp": 2}),
            "ar": (Out, {"addr": self.address_bits}),
            "r": (In, {"data": 32, "resp": 2}),
        }
        members: dict[str, Member] = {}
        for channel, (flow, payload) in channels.items():
            members |= {channel + name: flow(bits) for name, bits in (payload | {"valid": 1}).items()}
            members[f"{channel}ready"] = flow(1).flip()
        return Signature(members)

    @property
    def members(self) -> dict[str, Member]:
        return {"axil": In(self.signature)}

    @property
    def pins(self) -> list[Pin]:
        return [
            Pin(f"s_axil_{name}", member.flow == Out, member.shape, "AXI4-Lite, for the registers", ("axil", name))  # type: ignore[arg-type]
            for name, member in self.signature.members.items()
        ]


def _line_beats(framing: Framing) -> int:
    """A line is one step along the first axis of an image (H, W, C). A frame of fewer axes is a single line."""
    return framing.beats // (framing.shape[0] if len(framing.shape) > 2 else 1)


FRAME_FLAGS = (
    Flag("short_frame", "High for a cycle after an input frame that was too short"),
    Flag("long_frame", "High for a cycle when an input frame goes on too long"),
)
LINE_FLAGS = (
    Flag("short_line", "High for a cycle when an input line ends too early"),
    Flag("long_line", "High for a cycle when an input line's last beat lacks tlast"),
)


@dataclass(frozen=True)
class Ports:
    """Every port of a design but `clk` and `rst`, in the order of the top module."""

    entries: tuple[Stream | Flag | RegisterPort, ...]

    @classmethod
    def of(
        cls,
        input: Framing | None,
        side_inputs: Mapping[str, Framing],
        outputs: Sequence[Framing],
        *,
        tuser: bool = False,
        video: bool = False,
        register_address_bits: int = 0,
    ) -> "Ports":
        """List the ports of a design with these streams.

        `tuser` marks the start of each frame, in and out. `video` does too, and puts `tlast` at the end of each line.
        `register_address_bits` above 0 adds a register port.
        """
        tuser |= video
        entries: list[Stream | Flag | RegisterPort] = []
        if input:
            entries.append(Stream("s_axis", "i", True, input, tuser, _line_beats(input) if video else None))
        entries += [Stream(f"s_axis_{name}", name, True, framing) for name, framing in side_inputs.items()]
        for index, framing in enumerate(outputs):
            prefix, member = (f"m_axis_{index}", f"o{index}") if index else ("m_axis", "o")
            entries.append(
                Stream(prefix, member, False, framing, tuser, _line_beats(framing) if video else framing.beats)
            )
        entries += FRAME_FLAGS if tuser else ()
        entries += LINE_FLAGS if video else ()
        entries += [RegisterPort(register_address_bits)] if register_address_bits else []
        return cls(tuple(entries))

    @cached_property
    def streams(self) -> list[Stream]:
        return [each for each in self.entries if isinstance(each, Stream)]

    @cached_property
    def inputs(self) -> list[Stream]:
        """The input streams, the main one first."""
        return [each for each in self.streams if each.is_input]

    @cached_property
    def outputs(self) -> list[Stream]:
        return [each for each in self.streams if not each.is_input]

    @cached_property
    def flags(self) -> list[Flag]:
        return [each for each in self.entries if isinstance(each, Flag)]

    @cached_property
    def pins(self) -> list[Pin]:
        return [pin for each in self.entries for pin in each.pins]

    @cached_property
    def idle_pins(self) -> list[Pin]:
        """The pins of ports that a bench of the streams leaves idle. It holds those that are inputs at zero."""
        return [pin for each in self.entries if not isinstance(each, Stream | Flag) for pin in each.pins]

    @property
    def members(self) -> dict[str, Member]:
        """The ports as the members of an Amaranth component."""
        return {name: member for each in self.entries for name, member in each.members.items()}
