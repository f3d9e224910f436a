"""The components inside a user's own Amaranth design."""

from fractions import Fraction
from math import floor

import numpy as np
import pytest
from amaranth import Module
from amaranth.lib import wiring
from amaranth.sim import Simulator

from convstream import reference
from convstream_hdl import (
    Geometry,
    IntType,
    MacArray,
    MacPlan,
    Requantization,
    Requantizer,
    RequantPlan,
    Walk,
    WindowGenerator,
    WindowPlan,
    ZeroPadAddressUnit,
)
from convstream_hdl.streams import Fifo, Repacker, RepackPlan

U8, S8 = IntType(8, False), IntType(8, True)


def stream(design, sink, source, beats, count):
    """Send `beats` at full rate. Returns the beats that came out, and the cycle of each."""
    taken, cycles = [], []

    async def send(ctx):
        for beat in beats:
            ctx.set(sink.payload, [int(lane) for lane in beat])
            ctx.set(sink.valid, 1)
            await ctx.tick().until(sink.ready)
        ctx.set(sink.valid, 0)

    async def receive(ctx):
        ctx.set(source.ready, 1)
        for cycle in range(2000):
            _, _, valid, payload = await ctx.tick().sample(source.valid, source.payload)
            if valid:
                taken.append(payload)
                cycles.append(cycle)
            if len(taken) == count:
                return

    simulator = Simulator(design)
    simulator.add_clock(1e-8)
    simulator.add_testbench(receive)
    if sink:
        simulator.add_testbench(send, background=True)
    simulator.run()
    return taken, cycles


def test_a_window_generator_connects_to_a_mac_array():
    generator = np.random.default_rng(0)
    x, weights = generator.integers(0, 256, (4, 5, 2)), generator.integers(-128, 128, (4, 2, 3, 3))
    geometry = Geometry(channels=2, height=4, width=5, ksize=3, pad=1)
    m = Module()
    m.submodules.window = window = WindowGenerator(WindowPlan(geometry=geometry, element=U8, lanes=2))
    plan = MacPlan(length=18, filters=4, input_type=U8, weight_type=S8, simd=2, pe=2)
    m.submodules.array = array = MacArray(plan, weights.transpose(0, 2, 3, 1).reshape(4, 18))
    wiring.connect(m, window.o, array.i)
    beats, cycles = stream(m, window.i, array.o, x.reshape(-1, 2), 40)
    assert (
        np.reshape([list(beat) for beat in beats], (4, 5, 4)).tolist() == reference.conv2d(x, weights, pad=1).tolist()
    )
    assert cycles[-1] - cycles[-11] == 10 * plan.beats_per_pass


def test_the_address_unit_flags_the_padding():
    unit = ZeroPadAddressUnit(Walk(Geometry(channels=1, height=2, width=2, ksize=2, pad=(1, 1, 0, 0))))
    taps, cycles = stream(unit, None, unit.o, [], 32)
    assert [None if tap.outside else tap.address for tap in taps] == 2 * [
        *(None, None, None, 0),
        *(None, None, 0, 1),
        *(None, 0, None, 2),
        *(0, 1, 2, 3),
    ]
    assert cycles == list(range(1, 33))


@pytest.mark.parametrize(("interval", "multipliers"), [(1, 8), (2, 4), (8, 0), (31, 0)])
def test_a_requantizer_shrinks_with_its_rate(interval, multipliers):
    options = {"bias": [5, -70_000, 0], "multiplier": [2**31 - 1, 1234567891, 3], "shift": [43, 41, 12]}
    rule = Requantization(filters=3, **options, rounding="double", output_type="s8")
    plan = RequantPlan(rule=rule, input_type=IntType(20, True), lanes=2, interval=interval)
    x = np.random.default_rng(1).integers(-(2**17), 2**17, (6, 3))
    block = Requantizer(plan)
    beats, cycles = stream(block, block.i, block.o, np.pad(x, [(0, 0), (0, 1)]).reshape(-1, 2), 12)
    assert (
        np.reshape([list(beat) for beat in beats], (6, 4)).tolist()
        == np.pad(reference.requantize(x, rule), [(0, 0), (0, 1)]).tolist()
    )
    assert (plan.multipliers, set(np.diff(cycles))) == (multipliers, {plan.steps})
    assert plan.steps <= interval and plan.latency < cycles[0] <= plan.latency + Fifo.LATENCY


@pytest.mark.parametrize(
    ("record", "in_lanes", "lanes"),
    [(12, 4, 1), (12, 1, 4), (10, 3, 8), (27, 27, 8), (7, 6, 4), (3, 5, 2), (2, 5, 3), (10, 4, 2)],
)
def test_a_repacker_runs_at_its_busier_side(record, in_lanes, lanes):
    plan = RepackPlan(U8, record, in_lanes, lanes)
    x = np.arange(1, 5 * record + 1).reshape(5, record)
    block = Repacker(plan)
    filled = np.pad(x, [(0, 0), (0, -record % in_lanes)], constant_values=255)
    beats, cycles = stream(block, block.i, block.o, filled.reshape(-1, in_lanes), 5 * plan.out_beats)
    assert [list(beat) for beat in beats] == np.pad(x, [(0, 0), (0, -record % lanes)]).reshape(-1, lanes).tolist()
    assert cycles[-1] - cycles[-1 - plan.out_beats] == max(-(-record // in_lanes), -(-record // lanes))


@pytest.mark.parametrize("rounding", ["half-up", "half-even", "half-away", "floor"])
@pytest.mark.parametrize("offset", [[26214, -(2**20) - 1, 2**15], [2**15, -(2**15), 3 * 2**15], 2**16])
def test_an_offset_joins_the_exact_product_before_rounding(rounding, offset):
    factors, shifts = [12345, 1, 0], [18, 1, 40]
    rule = Requantization(filters=3, multiplier=factors, shift=shifts, offset=offset, rounding=rounding)
    assert rule.replace(rounding="floor").replace(rounding=rounding) == rule
    x = np.random.default_rng(2).integers(-500, 500, (8, 3))
    block = Requantizer(RequantPlan(rule=rule, input_type="s10", lanes=3))
    rounded = {
        "half-up": lambda y: floor(y + Fraction(1, 2)),
        "half-even": round,
        "half-away": lambda y: floor(abs(y) + Fraction(1, 2)) * (1 if y > 0 else -1),
        "floor": floor,
    }[rounding]
    filters = list(zip(factors, shifts, rule.offset, strict=True))
    expected = [
        [rounded(Fraction(v * m, 2**s) + Fraction(o, 2**16)) for v, (m, s, o) in zip(row, filters, strict=True)]
        for row in x.tolist()
    ]
    assert [list(beat) for beat in stream(block, block.i, block.o, x, 8)[0]] == expected
    assert reference.requantize(x, rule).tolist() == expected
