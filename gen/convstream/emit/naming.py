"""Ports and wire names for the modules of Amaranth's netlist.

In that netlist all signals that are wired together are one value. Amaranth would name a port after any of them,
declare a wire for each of the others, and tell signals of one name apart by arbitrary numbers. Here:

- a module's ports are those of its component, in their order, after the clock and the reset;
- each value has one wire, named after the module's own port, or its own signal, or the part that drives it;
- a signal carries the indices of the `each` loops that made it, and namesakes are numbered in the order of making;
- a register that only delays its namesake `x` is `x_d1`, the next `x_d2`, and so on.
"""

# The type stubs for Amaranth leave out its private modules.
# mypy: disable-error-code="attr-defined, import-not-found, call-arg"

import re
from collections import Counter, defaultdict
from itertools import count, groupby
from typing import Any, NamedTuple

from amaranth import Signal, Value
from amaranth.hdl import _nir
from amaranth.hdl._ast import SignalDict
from amaranth.lib import wiring

OBSERVED = "observed"
"""A signal with this attribute keeps its wire though nothing reads it, so that a bench can."""

Nets = tuple[Any, ...]
"""A value in the netlist, as one net for each of its bits."""
_CLOCKING, _OWN_PORT, _OWN_SIGNAL, _PARTS_PORT = range(4)
"""What a signal is to a module. The lowest of these gives a value its name."""


class _Candidate(NamedTuple):
    """A signal that a module mentions. `order` sorts ports as their component lists them, and others as made."""

    role: int
    order: int
    name: str
    nets: Nets
    signal: Any


def name_modules(netlist: Any, design: Any, labels: dict[int, str]) -> None:
    """Fill in each module's `ports` and `signal_names`. Its `net_flow` must say which nets cross its boundary.

    `labels` has the suffixes that loops gave to signals, by their `duid`.
    """
    fragments = {info.name: (fragment, info) for fragment, info in design.fragments.items()}
    component_ports = SignalDict()
    for path, (fragment, _) in fragments.items():
        for component in (origin for origin in fragment.origins or () if isinstance(origin, wiring.Component)):
            for order, (parts, _, port) in enumerate(component.signature.flatten(component)):
                if isinstance(signal := Value.cast(port), Signal):
                    component_ports[signal] = path, order, "_".join(map(str, parts))
    clocking = SignalDict((s, None) for d in design.fragment.domains.values() for s in (d.clk, d.rst) if s is not None)

    for module in reversed(netlist.modules):  # a module comes after its parent, and needs its parts' ports
        candidates = []
        for signal in fragments[module.name][1].signal_names:
            role, order, name = _CLOCKING if signal in clocking else _OWN_SIGNAL, signal.duid, signal.name
            name += labels.get(signal.duid, "")
            if signal in component_ports:
                path, place, name = component_ports[signal]
                own = path == module.name
                role, order, name = (_OWN_PORT, place, name) if own else (_PARTS_PORT, order, f"{path[-1]}_{name}")
            if (nets := tuple(netlist.signals[signal])) and not name.startswith("$"):
                candidates.append(_Candidate(role, order, re.sub("_+", "_", name), nets, signal))
        _ModuleNamer(netlist, module, sorted(candidates, key=lambda each: each[:2])).apply()


def is_bus_of_pins(netlist: Any, module: Any, nets: Any) -> bool:
    """Whether all `nets` come from one instance in `module` that has a pin for each bit of its outputs."""
    if any(net.is_const or net.cell != nets[0].cell for net in nets):
        return False
    cell = netlist.cells[nets[0].cell]
    is_own_instance = isinstance(cell, _nir.Instance) and netlist.modules[cell.module_idx] is module
    return is_own_instance and all(width == 1 for _, width in cell.ports_o.values())


class _ModuleNamer:
    """Names one module's values, from the signals that it mentions, the best of them first."""

    def __init__(self, netlist: Any, module: Any, candidates: list[_Candidate]) -> None:
        self.netlist, self.module, self.candidates = netlist, module, candidates
        self.starting_at: dict[Any, list[_Candidate]] = defaultdict(list)
        for candidate in candidates:
            self.starting_at[candidate.nets[0]].append(candidate)
        self.stems: dict[Nets, str] = {}
        """The name of each value that gets a wire, before equal names are told apart."""

    def apply(self) -> None:
        module, top = self.module, self.netlist.top
        fixed: dict[Nets, str] = {}
        if module.parent is None:  # the top module's ports are given
            ranges = {name: range(start, start + width) for name, (start, width) in top.ports_i.items()}
            given = {name: tuple(_nir.Net.from_cell(0, bit) for bit in bits) for name, bits in ranges.items()}
            given |= {name: tuple(value) for name, value in top.ports_o.items()}
            places = {each.signal.name: place for place, each in enumerate(self.candidates)}
            flows = dict.fromkeys(top.ports_i, _nir.ModuleNetFlow.Input)
            for name in sorted(given, key=lambda name: places.get(name, len(places))):
                module.ports[name] = _nir.Value(given[name]), flows.get(name, _nir.ModuleNetFlow.Output)
            fixed = {nets: name for name, nets in reversed(given.items())}
        ports = [] if module.parent is None else self._ports()
        self._wires()
        names = self._unique_names(fixed) | fixed
        for nets in ports:
            module.ports[names[nets]] = _nir.Value(nets), module.net_flow[nets[0]]
        module.signal_names = SignalDict((self._signal(nets), name) for nets, name in names.items())

    def _ports(self) -> list[Nets]:
        """The nets that cross the module's boundary, in groups: whole signals where possible, or else their runs."""
        left = {net: flow for net, flow in self.module.net_flow.items() if flow != _nir.ModuleNetFlow.Internal}
        ports: list[tuple[int, Nets]] = []
        for whole_only in True, False:
            for place, each in enumerate(self.candidates):
                for flow, run in groupby(dict.fromkeys(each.nets), left.get):
                    nets = tuple(run)
                    # A signal may be extended with constants, or with copies of its sign.
                    whole = len(nets) == len({net for net in each.nets if not net.is_const}) if flow else False
                    if flow and (whole or not whole_only):
                        self.stems[nets] = each.name if whole else f"{each.name}_from{each.nets.index(nets[0])}"
                        ports.append((place, nets))
                        for net in nets:
                            del left[net]
        for _, run in groupby(sorted(left), lambda net: (net.cell, left[net])):
            self.stems[nets := tuple(run)] = "passing"
            ports.append((len(self.candidates), nets))
        return [nets for _, nets in sorted(ports)]

    def _wires(self) -> None:
        """Name what the module's cells and parts drive. Yosys numbers any value that no signal holds."""
        driven: dict[Nets, str | None] = {}
        for index in self.module.cells:
            cell = self.netlist.cells[index]
            if isinstance(cell, _nir.Instance):
                for start, width in cell.ports_o.values():
                    driven[tuple(_nir.Net.from_cell(index, start + bit) for bit in range(width))] = None
            elif not isinstance(cell, _nir.Top | _nir.Matches | _nir.PriorityMatch):
                driven[tuple(sorted(cell.output_nets(index)))] = None
        for part in (self.netlist.modules[index] for index in self.module.submodules):
            outputs = {name: value for name, (value, flow) in part.ports.items() if flow == _nir.ModuleNetFlow.Output}
            driven |= {tuple(value): f"{part.name[-1]}_{name}" for name, value in outputs.items()}
        for nets, default in driven.items():
            if nets and nets not in self.stems:
                fitting = (each.name for each in self.starting_at[nets[0]] if each.nets == nets)
                if name := next(fitting, default):
                    self.stems[nets] = name
        for each in self.candidates:
            if OBSERVED in each.signal.attrs:
                self.stems[each.nets] = each.name
            elif each.role == _OWN_SIGNAL and is_bus_of_pins(self.netlist, self.module, each.nets):
                self.stems.setdefault(each.nets, each.name)

    def _unique_names(self, fixed: dict[Nets, str]) -> dict[Nets, str]:
        """Give each value a name of its own that is none of the `fixed` ones, and name anonymous instances too."""
        made = {each.nets: each.signal.duid for each in reversed(self.candidates)}
        stems = {nets: stem for nets, stem in self.stems.items() if nets not in fixed}
        copied = {nets: self._delayed_value(nets) for nets in stems}
        sources = {a: b for a, b in copied.items() if b in self.stems and self._given_names(a) & self._given_names(b)}
        origins = {nets: _origin(nets, sources) for nets in sources}
        parts = (self.netlist.modules[index].name[-1] for index in self.module.submodules)
        instances = [c for c in map(self.netlist.cells.__getitem__, self.module.cells) if isinstance(c, _nir.Instance)]
        # Verilator warns of a signal that has the name of its module's own instance.
        taken = {*self.module.ports, *parts, *(cell.name for cell in instances), self.module.name[-1]}
        numbers: dict[str, Any] = defaultdict(count)

        def claim(stem: str, numbered: bool) -> str:
            name = f"{stem}_{next(numbers[stem])}" if numbered else stem
            while name in taken:
                name = f"{stem}_{next(numbers[stem])}"
            taken.add(name)
            return name

        plain = sorted((nets for nets in stems if not origins.get(nets)), key=lambda nets: made.get(nets, 0))
        namesakes = Counter(stems[nets] for nets in plain)
        names = {nets: claim(stems[nets], namesakes[stems[nets]] > 1) for nets in plain}
        for nets, origin in origins.items():
            if origin:
                names[nets] = claim(f"{(fixed if origin[0] in fixed else names)[origin[0]]}_d{origin[1]}", False)
        for cell in (cell for cell in instances if "$" in cell.name):
            cell.name = claim(cell.type.lower(), True)
        return names

    def _signals(self, nets: Nets) -> list[Any]:
        """The module's signals that are exactly `nets`."""
        return [each.signal for each in self.starting_at[nets[0]] if each.nets == nets] if nets else []

    def _given_names(self, nets: Nets) -> set[str]:
        return {signal.name for signal in self._signals(nets)}

    def _delayed_value(self, nets: Nets) -> Nets:
        """What a register copies in every cycle, but for a reset. Empty if `nets` are no register."""
        cells = self.netlist.cells
        if nets[0].is_const or not isinstance(register := cells[nets[0].cell], _nir.FlipFlop):
            return ()
        logic = None if register.data[0].is_const else cells[register.data[0].cell]
        if isinstance(logic, _nir.AssignmentList) and all(each.value.is_const for each in logic.assignments):
            return tuple(logic.default)
        return tuple(register.data)

    def _signal(self, nets: Nets) -> Signal:
        """A new signal for the wire of `nets`, with the attributes of the signals that it stands for."""
        signal = Signal(len(nets), attrs={key: v for each in self._signals(nets) for key, v in each.attrs.items()})
        self.netlist.signals[signal] = value = _nir.Value(nets)
        self.netlist.signal_fields[signal] = {(): _nir.SignalField(value, signed=False)}
        return signal


def _origin(nets: Nets, sources: dict[Nets, Nets]) -> tuple[Nets, int] | None:
    """The value at the start of a chain of registers, and how many cycles `nets` lag it. None in a ring."""
    for cycles in range(1, len(sources) + 1):
        if (nets := sources[nets]) not in sources:
            return nets, cycles
    return None
