"""Amaranth's RTLIL, adjusted so that Yosys writes it with plain names and with operands of matching widths."""

import re

from ..names import KEYWORDS

_SAME_WIDTH = ("add", "sub", "neg", "not", "and", "or", "xor")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_SHIFTS = ("shift", "shl", "shr", "sshr")
_CELL = re.compile(rf"^  cell \$({'|'.join(_SAME_WIDTH + _COMPARISONS + _SHIFTS)}) (\S+)\n(.*?)^  end$", re.M | re.S)
_FIELD = r"\\\S*[.\[]\S*"
_UNWANTED = re.compile(rf"^ *(attribute \\(?!init |keep ).*|wire .* {_FIELD}|connect {_FIELD} .*)\n", re.M)


def adjusted(rtlil: str, top: str) -> str:
    """Every module's name starts with `top`, and the wires that only alias a payload's fields are gone."""
    text = _CELL.sub(_widened, _UNWANTED.sub("", rtlil))
    return re.sub(r"(?<= )\\(\S+)", lambda match: "\\" + _plain(match[1], top), text)


def _plain(name: str, top: str) -> str:
    if name.startswith(f"{top}."):
        return f"{top}__" + re.sub(r"\W", "_", name.removeprefix(f"{top}.").removeprefix("core."))
    name = re.sub(r"\W", "__", name.lstrip("$"))
    return name + "_" * (name in KEYWORDS)


def _widened(cell: re.Match[str]) -> str:
    """Amaranth trims operands and leaves them to Verilog's rules of extension, which linters warn of."""
    kind, name = cell[1], cell[2]
    values = {key: int(value) for key, value in re.findall(r"parameter \\(\w+) (\d+)", cell[3])}
    ports = dict(re.findall(r"connect \\(\w) (.*)", cell[3]))
    operands = ["A"] if kind in _SHIFTS else [port for port in "AB" if port in ports]
    width = max(1, *(values[f"{port}_WIDTH"] for port in operands + ["Y"] * (kind not in _COMPARISONS)))
    for port in operands:
        if missing := width - values[f"{port}_WIDTH"]:
            signed = values[f"{port}_SIGNED"] and missing < width
            fill = f"{_top_bit(ports[port])} " * missing if signed else f"{missing}'{'0' * missing} "
            ports[port] = f"{{ {fill}{ports[port]} }}"
        values[f"{port}_WIDTH"] = width
        if kind in (*_SAME_WIDTH, "eq", "ne"):
            values[f"{port}_SIGNED"] = 0
    lines = []
    if kind in _SHIFTS and width > values["Y_WIDTH"]:
        lines = [f"wire width {width} {name}$all", f"connect {ports['Y']} {name}$all [{values['Y_WIDTH'] - 1}:0]"]
        ports["Y"], values["Y_WIDTH"] = f"{name}$all", width
    lines.append(f"cell ${kind} {name}")
    lines += [f"  parameter \\{key} {value}" for key, value in values.items()]
    lines += [f"  connect \\{port} {signal}" for port, signal in ports.items()]
    return "\n".join(f"  {line}" for line in [*lines, "end"])


def _top_bit(signal: str) -> str:
    """Of a signal that is one part or `{ parts }`, each a constant or a slice of a wire."""
    if constant := re.match(r"(?:\{ )?\d+'(.)", signal):
        return f"1'{constant[1]}"
    return re.sub(r"(?:\{ )?(\S+) \[(\d+).*", r"\1 [\2]", signal)
