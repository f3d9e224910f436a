"""What makes a slow layer small: the serial requantizer, packed weights, and small memories in logic."""

from dataclasses import replace

import numpy as np
import pytest
from amaranth.sim import Simulator

from convstream import reference
from convstream.estimate import estimate
from convstream_boards.families import FAMILIES
from convstream_hdl import MacArray, MacPlan, Requantization, Requantizer, RequantPlan
from convstream_hdl.cells import portable_cells
from convstream_hdl.requant import ROUNDINGS


def exchange(block, beats, count, seed):
    """Send `beats` with random gaps, and take `count` beats with random stalls, some of them long."""
    generator, taken = np.random.default_rng(seed), []

    async def send(ctx):
        for beat in beats:
            ctx.set(block.i.payload, [int(lane) for lane in beat])
            ctx.set(block.i.valid, 1)
            await ctx.tick().until(block.i.ready)
            ctx.set(block.i.valid, 0)
            if generator.random() < 0.1:
                await ctx.tick().repeat(int(generator.choice([1, 70])))

    async def receive(ctx):
        for _ in range(count):
            ctx.set(block.o.ready, 1)
            (payload,) = await ctx.tick().sample(block.o.payload).until(block.o.valid)
            taken.append(list(payload))
            ctx.set(block.o.ready, 0)
            if generator.random() < 0.1:
                await ctx.tick().repeat(int(generator.choice([1, 150])))

    with portable_cells():
        simulator = Simulator(block)
    simulator.add_clock(1e-8)
    simulator.add_testbench(send, background=True)
    simulator.add_testbench(receive)
    simulator.run()
    return np.array(taken)


# The first rule meets many ties. The second has TensorFlow Lite's multipliers, and shifts on both sides of 31.
TIES = {"multiplier": [32, 96, 17], "shift": [6, 8, 5], "bias": 3}
WIDE = {"multiplier": [2**31 - 1, 1234567891, 2**30], "shift": [33, 31, 35], "zero_point": -20, "output_type": "s6"}
RULES = [TIES, WIDE, WIDE | {"leaky": 0.3, "shift": 33}, TIES | {"relu": True, "shift": 7}]


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("options", RULES)
def test_the_serial_requantizer_rounds_and_clamps_as_the_reference(rounding, options):
    rule = Requantization(filters=3, rounding=rounding, **options)
    plan = RequantPlan(rule=rule, input_type="s9", interval=64)
    assert plan.serial and plan.multipliers == 0
    x = np.repeat([-256, 255, -1, 0, 1, -4, -16, 16, -48, 48, 5, -11, -7, 77], 3).reshape(-1, 3)
    assert (
        exchange(Requantizer(plan), x.reshape(-1, 1), x.size, 0).reshape(-1, 3) == reference.requantize(x, rule)
    ).all()


def test_the_serial_requantizer_has_a_third_of_the_flip_flops():
    rule = Requantization(filters=3, rounding="double", **WIDE)
    serial, digits = (RequantPlan(rule=rule, input_type="s20", interval=cycles) for cycles in (40, 39))
    assert serial.serial and not digits.serial
    assert 3 * estimate(serial).flip_flops < estimate(digits).flip_flops


@pytest.mark.parametrize(
    ("weights", "simd", "unpacked", "packed"),
    [(2304, 1, 2, 1), (4608, 1, 3, 2), (36_864, 1, 18, 16), (16_384, 1, 8, 7), (2560, 5, 2, 1), (4096, 2, 2, 2)],
)
def test_packing_fills_the_block_rams(weights, simd, unpacked, packed):
    plan = MacPlan(length=weights, filters=1, input_type="s8", weight_type="s8", simd=simd, family=FAMILIES["ecp5"])
    thrifty = replace(plan, family=replace(plan.family, luts_per_block_ram=400))
    assert [estimate(each).block_rams for each in (plan, thrifty)] == [unpacked, packed]


@pytest.mark.parametrize(
    ("length", "filters", "simd", "pe", "packed", "offset_columns"),
    [(2100, 1, 1, 1, True, 0), (2560, 1, 5, 1, True, 0), (9, 64, 1, 1, False, 3), (100, 42, 4, 2, True, 2)],
)
def test_packed_weights_and_offsets_come_out_in_order(length, filters, simd, pe, packed, offset_columns):
    family = replace(FAMILIES["ecp5"], luts_per_block_ram=400)
    plan = MacPlan(length=length, filters=filters, input_type="u8", weight_type="s8", simd=simd, pe=pe, family=family)
    generator = np.random.default_rng(length)
    weights, bias = generator.integers(-128, 128, (filters, length)), generator.integers(-9999, 9999, filters)
    x, array = generator.integers(0, 256, (2, length)), MacArray(plan, weights, bias)
    assert (bool(array.plan.weight_rom.packing), array.plan.offset_columns) == (packed, offset_columns)
    assert (exchange(array, x.reshape(-1, simd), 2 * filters // pe, 1).reshape(2, -1) == x @ weights.T + bias).all()
