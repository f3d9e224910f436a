"""What the README of a layer with a weight port says about that port."""

from textwrap import fill
from typing import Any

import numpy as np

from convstream_hdl import LayerPlan, MacPlan

_LOADED = """\
**Nothing flows until a set of weights is in.** Send one after each reset, and whenever the weights change. Frames
that have started end with the old set; the next one waits for the new set."""
_TILED = """\
**Nothing flows unless weights do.** The layer stores none: send the same set {sets} time(s) for each frame."""

_NOTES = """\
## Weights

{when}

A set is not the plain weights. `convstream pack-weights . W.npy --bias B.npy -o set.bin` makes one, of {beats:,} beats.
It has {passes:,} pass(es), each for {pe} filter(s). {filters}

| A pass has | Beats | Holding, from the low bits up |
| --- | --- | --- |
| The offsets | {offset_beats} | An offset of {sum_bits} bits for each of its filters, in two's complement |
| {rows:,} row(s) | {row_beats} each | {simd} weight(s) of the first filter, then {simd} of the second, and so on |

Each beat carries the next {beat_bits} bits, and zeros fill the last beat of the offsets and of each row. A filter's
{length} weights `w` are in (row, column, channel) order, {simd} to a row, as {weight_type}{less}.
Zeros fill the last row, and stand in for a filter that a pass lacks.

{offset}
"""


def weight_notes(plan: LayerPlan, options: Any) -> str:
    """Return a section in Markdown, from which a user could pack a set without convstream."""
    port, sets = plan.port, plan.storage_plan.sets_per_frame
    assert port
    mac, filters = port.mac, "The filters go in order"
    filters += f", and the whole list of them {plan.windows} times over" if plan.windows > 1 else ""
    filters += f"; every {mac.sets * mac.group_filters} start a new pass" if mac.groups > mac.sets else ""
    text = _NOTES.format(
        when=_TILED.format(sets=sets) if sets else _LOADED,
        beats=port.framing.beats,
        passes=mac.passes,
        pe=mac.out_lanes,
        filters=filters + ".",
        offset_beats=port.offset_beats,
        sum_bits=port.sum_type.bits,
        rows=mac.beats_per_pass,
        row_beats=port.row_beats,
        simd=mac.set_lanes,
        beat_bits=port.beat_bits,
        length=mac.length,
        weight_type=mac.weight_type,
        less=", less the filter's weight zero point" if options.weight_zero_point is not None else "",
        offset=_offset_formula(mac, options.input_zero_point),
    )
    blocks = text.strip().split("\n\n")
    return "\n\n".join(block if block[0] in "| " else fill(block, 120, break_on_hyphens=False) for block in blocks)


def _offset_formula(mac: MacPlan, input_zero_point: int) -> str:
    """Return the formula of a filter's offset, which is its bias plus what the scheme of products needs.

    That correction is `constant + linear * sum(w) + paired * sum(w[0] * w[1] + w[2] * w[3] + ...)`. The three
    factors follow from its values for no weights, for one weight of 1, and for two. Other weights test the result.
    """
    lanes = mac.set_lanes
    probes = np.zeros((4, mac.beats_per_pass, lanes), np.int64)
    probes[1, 0, :1], probes[2, 0, :2] = 1, 1
    probes[3] = np.arange(probes[3].size).reshape(-1, lanes) % 7 - 2
    constant, one, two, other = mac.scheme.correction(probes).tolist()
    linear = one - constant
    paired = two - one - linear if lanes > 1 else 0
    pairs = (probes[3, :, 0 : lanes - 1 : 2] * probes[3, :, 1:lanes:2]).sum()
    if other != constant + linear * probes[3].sum() + paired * pairs:
        return "An offset is the bias plus a term for this layer's way of multiplying, which `pack-weights` works out."
    terms = {" * sum(w)": linear - input_zero_point, " * pairs(w)": paired, "": constant}
    formula = "".join(f" {'-' if n < 0 else '+'} {abs(n)}{term}" for term, n in terms.items() if n)
    explained = (
        "\n\n`pairs(w)` adds up the products of each row's first and second weight, its third and fourth, and so on."
    )
    return f"A filter's offset is:\n\n    offset = bias{formula}" + (explained if paired else "")
