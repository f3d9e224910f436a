"""Memories tiled from ECP5 block RAMs. Synthesis infers no output register, without which a read takes 5.8 ns."""

from functools import cache

import numpy as np
from amaranth import Cat, ClockSignal, Const, Instance, Module, Mux, Signal, Value
from amaranth.utils import ceil_log2
from numpy.typing import NDArray

from convstream_hdl.cells import Ram
from convstream_hdl.cells.family import SHAPES_18K
from convstream_hdl.params import ceil_div

from .pins import bus, pins

_INITS = [f"INITVAL_{row:02X}" for row in range(64)]
"""The parameters that hold a block's contents."""
_SETTINGS = {"REGMODE_A": "OUTREG", "REGMODE_B": "OUTREG", "CSDECODE_A": "0b000", "CSDECODE_B": "0b000"}

MODEL = f"""\
// Port A writes and port B reads, through the output register. At 36 bits, they share both data buses.
module DP16KD (
  input CLKA, CEA, OCEA, WEA, RSTA, {bus("CSA", 3)}, {bus("ADA", 14)},
  input CLKB, CEB, OCEB, WEB, RSTB, {bus("CSB", 3)}, {bus("ADB", 14)},
  input {bus("DIA", 18)},
  input {bus("DIB", 18)},
  output {bus("DOA", 18)},
  output {bus("DOB", 18)}
);
  parameter DATA_WIDTH_A = 18, DATA_WIDTH_B = 18;
  parameter {", ".join(f'{name} = "{value}"' for name, value in _SETTINGS.items())};
  parameter [655:0] {", ".join(f"{name} = 0" for name in _INITS)};
  // An INITVAL is the string "0x" and 80 hex digits, or else a number.
  function [319:0] row(input [655:0] text);
    integer digit;
    begin
      row = text[319:0];
      for (digit = 0; digit < 80 && text[655:640] == "0x"; digit = digit + 1)
        row[4 * digit +: 4] = text[8 * digit +: 4] + (text[8 * digit + 6] ? 4'd9 : 4'd0);
    end
  endfunction
  localparam [20499:0] INIT = {{20'd0, {", ".join(f"row({name})" for name in reversed(_INITS))}}};
  localparam W = DATA_WIDTH_A, LOW = W > 18 ? 5 : W > 9 ? 4 : W > 4 ? 3 : W > 2 ? 2 : W - 1;
  wire [13:0] write_address = {{{bus("ADA", 14)}}};
  wire [13:0] read_address = {{{bus("ADB", 14)}}};
  wire [35:0] data_in = {{{bus("DIB", 18)}, {bus("DIA", 18)}}};
  reg [W-1:0] words [0:(16384 >> LOW) - 1];
  reg [W-1:0] word = 0;
  reg [35:0] data_out = 0;
  // INIT has two bytes in every 20 bits. Each byte has a ninth bit, which the narrow modes skip.
  function [W-1:0] first_value(input integer position);
    reg [39:0] found;
    begin
      found = INIT[position / 16 * 20 +: 40] >> position / 8 % 2 * 9 + position % 8;
      found[35:18] = found[37:20];
      first_value = found[W-1:0];
    end
  endfunction
  integer n;
  initial begin
`ifndef YOSYS
    for (n = 0; n < 16384 >> LOW; n = n + 1) words[n] = 0;
`endif
    for (n = 0; n < 16384 >> LOW && |(INIT >> (n << LOW) / 16 * 20); n = n + 1) words[n] = first_value(n << LOW);
  end
  always @(posedge CLKA) if (CEA && WEA) words[write_address[13:LOW]] <= data_in[W-1:0];
  always @(posedge CLKB) begin
    if (CEB) word <= words[read_address[13:LOW]];
    if (OCEB) data_out[W-1:0] <= word;
  end
  assign {{{bus("DOB", 18)}}} = W > 18 ? data_out[35:18] : data_out[17:0];
  assign {{{bus("DOA", 18)}}} = data_out[17:0];
endmodule
"""


def blocks(width: int, depth: int, *, rom: bool = False) -> int:
    """The block RAMs that a memory takes. Small ones are left to LUTs, where a larger ROM would congest routing."""
    small = (depth <= 16 or (depth <= 128 and width * depth < 2048)) if rom else depth <= 32
    return 0 if small else _tiling(width, depth)[0]


@cache
def _tiling(width: int, depth: int) -> tuple[int, int]:
    """The fewest blocks, and the address at which the memory splits in two for that (0 if it does not)."""
    options = [(ceil_div(width, bits), 0) for words, bits in SHAPES_18K.items() if words >= depth]
    half = (1 << ceil_log2(depth)) // 2
    if half >= 512 and (depth < 2 * half or not options):
        options.append((_tiling(width, half)[0] + _tiling(width, depth - half)[0], half))
    return min(options)


def block_ram(ram: Ram) -> Module:
    """DP16KD cells behind the ports of `ram`."""
    m = Module()
    bits = None
    if ram.contents is not None:
        bits = np.unpackbits(ram.contents.view(np.uint8), axis=1, count=ram.width, bitorder="little")
    m.d.comb += ram.r_data.eq(_section(m, ram, ram.depth, ram.w_en, bits))
    return m


def _section(m: Module, ram: Ram, depth: int, write: Value, bits: NDArray[np.uint8] | None) -> Value:
    """The read data of `depth` words: blocks side by side, or two smaller sections and a multiplexer."""
    half = _tiling(ram.width, depth)[1]
    if half:
        select = ceil_log2(half)
        lower = _section(m, ram, half, write & ~ram.w_addr[select], None if bits is None else bits[:half])
        upper = _section(m, ram, depth - half, write & ram.w_addr[select], None if bits is None else bits[half:])
        in_upper = Signal(Ram.LATENCY, reset_less=True)
        with m.If(ram.r_en):
            m.d.sync += in_upper.eq(Cat(ram.r_addr[select], in_upper))
        return Mux(in_upper[-1], upper, lower)
    words = min(words for words in SHAPES_18K if words >= depth)
    step = SHAPES_18K[words]
    columns = [slice(start, start + step) for start in range(0, ram.width, step)]
    return Cat(_block(m, ram, words, write, ram.w_data[c], None if bits is None else bits[:, c]) for c in columns)


def _block(m: Module, ram: Ram, words: int, write: Value, data: Value, bits: NDArray[np.uint8] | None) -> Value:
    """One DP16KD, shaped `words` deep. Port A writes, port B reads, and addresses sit at the top of their 14 pins."""
    width, address_bits = SHAPES_18K[words], ceil_log2(words)
    byte_enables = Const((1 << width // 9) - 1 if width >= 18 else 0, 14 - address_bits)
    data_out = Signal(36, name="block_data")
    m.submodules += Instance(
        "DP16KD",
        *(("p", name, value) for name, value in (_SETTINGS | _init_values(bits, words)).items()),
        *(("i", name, Const(0, 1)) for name in ("RSTA", "RSTB", "WEB")),
        *(("i", name, ram.r_en) for name in ("CEB", "OCEA", "OCEB")),
        *pins("i", "CSA", 0, 3),
        *pins("i", "CSB", 0, 3),
        *pins("i", "ADA", Cat(byte_enables, ram.w_addr), 14),
        *pins("i", "ADB", Cat(Const(0, len(byte_enables)), ram.r_addr), 14),
        *pins("i", "DIA", data if bits is None else 0, 18),
        *pins("i", "DIB", data[18:] if bits is None and len(data) > 18 else 0, 18),
        *pins("o", "DOA", data_out, 18),
        *pins("o", "DOB", data_out[18:], 18),
        p_DATA_WIDTH_A=width,
        p_DATA_WIDTH_B=width,
        i_CLKA=ClockSignal(),
        i_CLKB=ClockSignal(),
        i_CEA=write,
        i_WEA=Const(1, 1),
    )
    return data_out[0 if width == 36 else 18 :][: len(data)]


def _init_values(bits: NDArray[np.uint8] | None, words: int) -> dict[str, str]:
    """The INITVAL parameters that are not zero, for contents given as (depth, width) bits.

    Each holds 16 groups of 20 bits: two bytes of nine bits, and two unused. Lattice's model takes only strings.
    """
    if bits is None:
        return {}
    width = SHAPES_18K[words]
    full = np.pad(bits, [(0, words - len(bits)), (0, width - bits.shape[1])])
    if width < 9:
        full = np.pad(full.reshape(-1, 8), [(0, 0), (0, 1)])
    rows = np.packbits(np.pad(full.reshape(-1, 18), [(0, 0), (0, 2)]).reshape(64, 320), axis=1, bitorder="little")
    values = (int.from_bytes(row.tobytes(), "little") for row in rows)
    return {name: f"0x{value:080X}" for name, value in zip(_INITS, values, strict=True) if value}
