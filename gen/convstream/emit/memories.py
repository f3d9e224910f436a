"""Portable memories in the form that every synthesis tool infers.

A RAM has no contents. A small ROM's words are in the Verilog. A larger ROM reads a hex file that is named by its
contents, so that no tool can pick up another design's file, or another revision's, in its place.
"""

import hashlib
import re
from collections.abc import Mapping

import numpy as np
from amaranth import ClockSignal, Instance, Signal
from numpy.typing import NDArray

from convstream_hdl.cells import Ram
from convstream_hdl.errors import ConvstreamError
from convstream_hdl.params import ceil_div

MOST_INLINE_WORDS = 1024
MOST_INLINE_BITS = 1 << 17
"""A ROM within both limits stays in the Verilog, where it takes a line for each word and 32 kB of digits at most."""
MOST_INLINE_WIDTH = 4096
"""Some tools limit the length of a number."""

# Not every synthesis tool defines SYNTHESIS, and Yosys warns of translate_off. Each tool heeds one or the other.
_SIMULATION_ONLY = """\
`ifndef SYNTHESIS
  // synthesis translate_off
{}
  // synthesis translate_on
`endif"""

_ROM = """\
// A table of {depth} constants. r_data follows r_addr by a cycle in which r_en is high.
module {name} (
  input clk,
  input r_en, input [{address}:0] r_addr, output reg [{top}:0] r_data
);
  {style}reg [{top}:0] words [0:{last}];
  initial begin
{contents}
  end
  always @(posedge clk) if (r_en) r_data <= words[r_addr];
{start}
endmodule
"""

# Simulators only warn of a file that is missing or short. Then the last word keeps the wrong value that it is given.
_FROM_FILE = "\n".join(
    [
        _SIMULATION_ONLY.format("    words[{last}][{check_top}:0] = ~{check};"),
        '    $readmemh("{name}.hex", words);',
        _SIMULATION_ONLY.format(
            "    if (words[{last}][{check_top}:0] !== {check})\n"
            '      $fatal(1, "{name}.hex is not in the working directory, or was cut short or changed");'
        ),
    ]
)
_CHECKED_BITS = 64
"""That check compares this many low bits of the ROM's last word."""

_READ = "if (r_en) r_data <= words[r_addr];"
_WRITE = "if (w_en) words[w_addr] <= w_data;"

_RAM = f"""\
// A RAM of {{depth}} words. The design never uses a read of the word that is being written, nor of an unwritten one.
module {{name}} (
  input clk,
  input w_en, input [{{address}}:0] w_addr, input [{{top}}:0] w_data,
  input r_en, input [{{address}}:0] r_addr, output reg [{{top}}:0] r_data
);
  (* no_rw_check{{style}} *) reg [{{top}}:0] words [0:{{last}}];
  always @(posedge clk) begin
    {_READ}
    {_WRITE}
  end
{{start}}
endmodule
"""

_ZERO_OUTPUT = "  initial r_data = {width}'d0;"
_ZERO_WORDS = """
  // This only keeps X out of idle beats.
  integer n;
  initial for (n = 0; n <= {last}; n = n + 1) words[n] = {width}'d0;"""


class MemoryPlatform:
    """An Amaranth platform that collects a module for each different memory, and a hex file for each large ROM."""

    def __init__(self, top: str) -> None:
        self.top = top
        self.modules: dict[str, str] = {}
        self.hex_files: dict[str, bytes] = {}

    def get_memory(self, ram: Ram, word: Signal) -> Instance:
        """An instance of the module for `ram`. It drives `word`, a cycle after the address."""
        sizes = {"width": ram.width, "top": ram.width - 1, "depth": ram.depth, "last": ram.depth - 1}
        sizes["address"] = len(ram.r_addr) - 1
        ports = {"i_clk": ClockSignal(), "i_r_en": ram.r_en, "i_r_addr": ram.r_addr, "o_r_data": word}
        if ram.contents is None:
            name = f"{self.top}__ram_{ram.depth}x{ram.width}"
            ports |= {"i_w_en": ram.w_en, "i_w_addr": ram.w_addr, "i_w_data": ram.w_data}
            start = _SIMULATION_ONLY.format((_ZERO_OUTPUT + _ZERO_WORDS).format(**sizes))
            style = ', ram_style = "distributed"' if ram.in_logic else ""
            self.modules[name] = _RAM.format(name=name, style=style, start=start, **sizes)
        else:
            lines = hex_lines(ram.contents, ram.width)
            name = f"{self.top}__rom_{hashlib.sha256(b'%d %b' % (ram.width, lines)).hexdigest()[:12]}"
            style = '(* rom_style = "block" *) ' if ram.depth > (ram.family.most_rom_in_logic or ram.depth) else ""
            style = '(* syn_romstyle = "logic" *) ' if ram.in_logic else style
            start = _SIMULATION_ONLY.format(_ZERO_OUTPUT.format(**sizes))
            contents = self._contents(name, ram, lines)
            self.modules[name] = _ROM.format(name=name, style=style, contents=contents, start=start, **sizes)
        return Instance(name, **ports)

    def _contents(self, name: str, ram: Ram, lines: bytes) -> str:
        """The statements that fill a ROM with these lines of hex digits."""
        if ram.depth <= min(MOST_INLINE_WORDS, MOST_INLINE_BITS // ram.width) and ram.width <= MOST_INLINE_WIDTH:
            return "\n".join(f"    words[{n}] = {ram.width}'h{word};" for n, word in enumerate(lines.decode().split()))
        self.hex_files[f"{name}.hex"] = lines
        bits = min(ram.width, _CHECKED_BITS)
        check = f"{bits}'h{lines[-1 - ceil_div(bits, 4) : -1].decode()}"
        return _FROM_FILE.format(name=name, last=ram.depth - 1, check_top=bits - 1, check=check)


def hex_lines(words: NDArray[np.uint64], width: int) -> bytes:
    """Packed rows as `$readmemh` reads them."""
    digits = np.frombuffer(words[:, ::-1].astype(">u8").tobytes().hex().encode(), np.uint8)
    rows = digits.reshape(len(words), 16 * words.shape[1])[:, -ceil_div(width, 4) :]
    return np.pad(rows, [(0, 0), (0, 1)], constant_values=ord("\n")).tobytes()


def check_rom_files(verilog: bytes, files: Mapping[str, bytes]) -> None:
    """Refuse a missing or short ROM file, also for tools that synthesize, and so skip the Verilog's own check."""
    roms = re.findall(rb'reg \[(\d+):0\] words \[0:(\d+)\];(?:(?!endmodule).)*?\$readmemh\("(.+?)"', verilog, re.S)
    for top, last, name in roms:
        words = files.get(name.decode(), b"").split()
        if len(words) <= int(last) or len(words[-1]) < ceil_div(int(top) + 1, 4):
            raise ConvstreamError(f"{name.decode()} is missing or cut short: it should hold {int(last) + 1:,} words")


def spoil_collisions(verilog: bytes) -> bytes:
    """The design with RAMs that give a wrong word when one is read as it is written, as a vendor's RAM may."""
    spoiled = f"{_WRITE} if (r_en && w_en && r_addr == w_addr) r_data <= ~w_data;"
    return verilog.replace(_WRITE.encode(), spoiled.encode())
