"""Removing from Amaranth's netlist the logic that nothing reads.

Synthesis would remove it too, but a reader or a linter would meet it first: the carry out of every wrapping adder,
and each output of a block that its parent does not need.
"""

# The type stubs for Amaranth leave out its private modules.
# mypy: disable-error-code="attr-defined, import-not-found, call-arg"

from types import SimpleNamespace
from typing import Any

from amaranth.hdl import _nir

_LOW_BITS_SUFFICE = ("+", "-", "~", "&", "|", "^")
"""Operators whose low n bits depend only on their operands' low n bits.

A multiplexer is left whole, so that synthesis can still merge it with an equal one that an `If` made.
"""
_PURE: Any = (_nir.Operator, _nir.Part, _nir.Matches, _nir.PriorityMatch, _nir.AssignmentList, _nir.FlipFlop)
"""Cells that matter only through their outputs. Any other, such as an instance, always stays."""


def prune(netlist: Any) -> None:
    """Keep only what the ports, the instances and the signals in the modules' `signal_names` depend on."""
    _merge_twins(netlist)
    cells = netlist.cells
    observed = (net for module in netlist.modules for signal in module.signal_names for net in netlist.signals[signal])
    needed = [0] * len(cells)  # how many of each cell's low output bits are read
    waiting = [*observed, *(net for cell in cells if not isinstance(cell, _PURE) for net in cell.input_nets())]
    while waiting:
        net = waiting.pop()
        if net.is_const or not isinstance(cell := cells[net.cell], _PURE) or net.bit < (before := needed[net.cell]):
            continue
        if _can_narrow(cell):
            needed[net.cell] = net.bit + 1
            waiting += [bit for operand in _operands(cell, before, net.bit + 1) for bit in operand]
        else:
            needed[net.cell] = len(cell.output_nets(net.cell))
            waiting += cell.input_nets()

    for index, cell in enumerate(cells):
        if isinstance(cell, _PURE) and not needed[index]:
            # Nets are numbered by their cells' places in the list, so a cell of no bits keeps this one's place.
            cells[index] = _nir.Operator(cell.module_idx, operator="~", inputs=[[]], src_loc=None)
        elif _can_narrow(cell):
            cell.inputs = _operands(cell, 0, needed[index])
    for module in netlist.modules:
        module.cells = [index for index in module.cells if needed[index] or not isinstance(cells[index], _PURE)]


def _merge_twins(netlist: Any) -> None:
    """Let an expression that a module uses twice be one operator. Synthesis merges twins only of one width."""
    first_of: dict[Any, int] = {}
    moved: dict[Any, Any] = {}

    def resolve_value(value: Any) -> Any:
        return value if moved.keys().isdisjoint(value) else _nir.Value(moved.get(net, net) for net in value)

    for index, cell in enumerate(netlist.cells):
        if _can_narrow(cell):
            first = first_of.setdefault((cell.module_idx, cell.operator, *map(resolve_value, cell.inputs)), index)
            if first != index:
                moved |= {net: _nir.Net.from_cell(first, net.bit) for net in cell.output_nets(index)}
    resolver = SimpleNamespace(resolve_value=resolve_value, resolve_net=lambda net: moved.get(net, net))
    for cell in netlist.cells:
        cell.resolve_nets(resolver)
    for signal, value in list(netlist.signals.items()):
        netlist.signals[signal] = resolve_value(value)


def _can_narrow(cell: Any) -> bool:
    return isinstance(cell, _nir.Operator) and cell.operator in _LOW_BITS_SUFFICE


def _operands(cell: Any, low: int, high: int) -> tuple[Any, ...]:
    """Those bits of each of an operator's operands."""
    return tuple(_nir.Value(operand[low:high]) for operand in cell.inputs)
