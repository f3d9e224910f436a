"""The properties, in SystemVerilog. They speak only of a design's ports and of its memories' ports."""

from typing import Any

import numpy as np
from amaranth import Instance, Signal
from amaranth.utils import ceil_log2

from convstream_hdl.cells import Ram
from convstream_hdl.params import Framing

from ...designs import Design
from ...designs.base import Frames
from ...emit.memories import MemoryPlatform

_RAM = """\
module {name} (input clk, w_en, r_en, input [{address} - 1:0] w_addr, r_addr, input [{width} - 1:0] w_data,
               output reg [{width} - 1:0] r_data);
  // A word that was never written, and one that is read as it is written, may be anything.
  reg [{width} - 1:0] words [0:{depth} - 1];
  (* anyseq *) wire [{width} - 1:0] garbage;
  always @(posedge clk) begin
    if (w_en) words[w_addr] <= w_data;
    if (r_en) r_data <= w_en && w_addr == r_addr ? garbage : words[r_addr];
  end
  always @* begin
    writes_stay_inside: assert (!w_en || w_addr < {depth});
    reads_stay_inside: assert (!r_en || r_addr < {depth});
  end
endmodule
"""

_ROM = """\
module {name} (input clk, r_en, input [{address} - 1:0] r_addr, output reg [{width} - 1:0] r_data);
  (* anyseq *) wire [{width} - 1:0] any_word;
  always @(posedge clk) if (r_en) r_data <= any_word;
  always @* reads_stay_inside: assert (!r_en || r_addr < {depth});
endmodule
"""

_HARNESS = """\
// The solver chooses these inputs freely in every cycle, reset too.
module convstream__harness (input clk, rst, m_axis_tready{ports});
  wire [{bits} - 1:0] m_axis_tdata;
  wire m_axis_tvalid, m_axis_tlast, m_axis_tuser, short_frame, long_frame{readies};
{streams}
  // The input beats taken in all, and those that went into the output frames that are complete.
  reg [{count_bits} - 1:0] taken = 0, used = 0;
{more}
  {top} dut (.*);

  wire [{bits} + 1:0] shown = {{m_axis_tvalid, m_axis_tlast, m_axis_tdata}};
  reg [{bits} + 1:0] shown_before = 0;
  reg stalled = 0, has_stalled = 0, has_ended = 0;
  reg [{waited_bits} - 1:0] waited = 0;
  always @(posedge clk) begin
    shown_before <= shown;
    stalled <= m_axis_tvalid && !m_axis_tready;
    has_stalled <= has_stalled || stalled;
    has_ended <= has_ended || m_axis_ends;
    taken <= taken + {taking};
    if (m_axis_ends) used <= used + {in_beats};
    waited <= m_axis_tready && ({unhindered}) && !({progress}) ? waited + 1 : 0;
    if (rst) {{stalled, has_stalled, has_ended, taken, used, waited}} <= 0;
  end
  always @* begin
    a_stalled_beat_stays: assert (!stalled || shown == shown_before);
    tlast_ends_each_frame: assert (!m_axis_tvalid || m_axis_tlast == (m_axis_beat == {beats} - 1));
    no_deadlock: assert (waited <= {wait});
    a_frame_ends_after_a_stall: cover (m_axis_ends && has_stalled);
    a_second_frame_begins: cover (m_axis_moves && has_ended);
{covers}
  end
endmodule
"""

_STREAM = """
  reg [{count_bits} - 1:0] {port}_beat = 0;
  wire {port}_moves = {port}_tvalid && {port}_tready, {port}_ends = {port}_moves && {port}_beat == {last};
  always @(posedge clk) {port}_beat <= rst || {port}_ends ? 0 : {port}_beat + {port}_moves;
"""

_SOURCE = """\
  reg {port}_stalled = 0;
  always @(posedge clk) {port}_stalled <= !rst && {port}_tvalid && !{port}_tready;
  always @* if ({port}_stalled) assume ({port}_tvalid);  // the only assumption
"""

_TAPS = """
  // A window generator never looks at its data, so each element can carry the top bits of its beat's number. That
  // number goes round in two laps of the deepest memory. A word overwritten too soon would show the next lap's
  // number, and one read too soon the last lap's, or anything.
  function [{bits} - 1:0] label(input [{count_bits} - 1:0] beat, input [{bits} - 1:0] lane);
    label = beat[{count_bits} - 1 -: {bits}] + lane;
  endfunction
  wire [{in_bits} - 1:0] s_axis_tdata = {{{labels}}};
  reg [{out_bits} - 1:0] wanted;
  always @* begin
    case (m_axis_beat)
{cases}
      default: wanted = 0;
    endcase
    each_tap_shows_its_own_word: assert (!m_axis_tvalid || m_axis_tdata == wanted);
  end
"""


class CheckedMemories(MemoryPlatform):
    """Memories that check their addresses and promise as little as any real one. A ROM may hold anything."""

    deepest = 1

    def get_memory(self, ram: Ram, word: Signal) -> Instance:
        instance: Any = super().get_memory(ram, word)
        sizes = {"width": ram.width, "depth": ram.depth, "address": len(ram.r_addr)}
        self.modules[instance.type] = (_RAM if ram.contents is None else _ROM).format(name=instance.type, **sizes)
        self.deepest = max(self.deepest, ram.depth)
        return instance


def harness(design: Design, wait: int, deepest: int) -> str:
    """The module `convstream__harness`. An unhindered design must give a beat within `wait` cycles."""
    framings = {port.prefix: port.framing for port in design.ports.streams}
    inputs = [port for port in framings if port != "m_axis"]
    text = ""
    for port, framing in framings.items():
        text += _STREAM.format(port=port, count_bits=max(1, ceil_log2(framing.beats)), last=framing.beats - 1)
        text += _SOURCE.format(port=port) * (port in inputs)
    # With tuser, the harness cannot count input frames, and a source may send beats to be dropped for ever.
    counted = None if design.tuser else design.input
    labelled = counted if design.kind == "window" else None
    count_bits = ceil_log2(max(deepest, counted.beats)) + 1 if counted else 1
    count_bits = max(count_bits, labelled.type.bits) if labelled else count_bits
    offers = {port: f"{port}_tvalid" for port in inputs}
    offers |= {"s_axis": "(s_axis_tvalid || s_axis_beat == 0 && taken != used)"} if counted else {}
    covers = {"the_source_is_held_up": "s_axis_stalled && has_stalled"} if design.input else {}
    covers |= {f"a_{flag}_frame_is_flagged": f"{flag}_frame" for flag in ("short", "long") if design.tuser}
    ports = [f"{port}_tvalid" for port in inputs] + ["s_axis_tuser"] * design.tuser
    ports += [] if labelled else [f"input [{framings[port].port_bits} - 1:0] {port}_tdata" for port in inputs]
    return _HARNESS.format(
        top=design.name,
        ports="".join(f", {port}" for port in ports),
        readies="".join(f", {port}_tready" for port in inputs),
        bits=design.output.port_bits,
        beats=design.output.beats,
        streams=text,
        count_bits=count_bits,
        taking="s_axis_moves" if counted else "0",
        in_beats=counted.beats if counted else 0,
        wait=wait,
        waited_bits=(wait + 1).bit_length(),
        unhindered=" && ".join(offers.values()) or "1",
        progress="m_axis_moves" + " || s_axis_moves" * design.tuser,
        covers="\n".join(f"    {name}: cover ({condition});" for name, condition in covers.items()),
        more=_taps(design, labelled, count_bits) if labelled else "",
    )


def _taps(design: Design, source: Framing, count_bits: int) -> str:
    """The labelled input, and for each output beat the labels that NumPy says it holds."""
    bits, first = source.type.bits, 1 << 40  # numbers from `first` up stand for elements, and others for themselves
    elements = first + np.arange(np.prod(source.shape)).reshape(1, *source.shape)
    beats = _lanes(elements, source)
    places = {element: divmod(place, source.lanes) for place, element in enumerate(beats.ravel().tolist())}
    fills = [" || ".join(f"s_axis_beat == {n}" for n in np.flatnonzero(column == 0)) or "0" for column in beats.T]
    labels = [f"{fill} ? {bits}'d0 : label(taken, {lane})" for lane, fill in enumerate(fills)]
    cases = []
    for index, taps in enumerate(_lanes(design.reference(elements), design.output).tolist()):
        values = [
            "label(used + {}, {})".format(*places[tap]) if tap >= first else f"{bits}'d{tap % (1 << bits)}"
            for tap in reversed(taps)
        ]
        cases.append(f"      {index}: wanted = {{{', '.join(values)}}};")
    return _TAPS.format(
        bits=bits,
        count_bits=count_bits,
        in_bits=source.port_bits,
        out_bits=design.output.port_bits,
        labels=", ".join(reversed(labels)),
        cases="\n".join(cases),
    )


def _lanes(frame: Frames, framing: Framing) -> Frames:
    """A row for each beat, with zeros for fill."""
    records = frame.reshape(-1, framing.record)
    return np.pad(records, [(0, 0), (0, -framing.record % framing.lanes)]).reshape(-1, framing.lanes)
