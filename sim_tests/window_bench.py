"""A window generator in Amaranth's simulator, with a source that can stop anywhere."""

import numpy as np
from amaranth import Module, ResetInserter, Signal
from amaranth.sim import Simulator

from convstream import reference
from convstream_hdl import Framing, WindowGenerator
from convstream_hdl.window.size import SETTLING_CYCLES


def beats_of(frames, framing):
    """Each beat as one integer."""
    records = frames.reshape(-1, framing.record) % (1 << framing.type.bits)
    rows = np.pad(records, [(0, 0), (0, -framing.record % framing.lanes)]).reshape(-1, framing.lanes)
    return [sum(lane << n * framing.type.bits for n, lane in enumerate(row)) for row in rows.tolist()]


def check_generator(plan, random, sizes=None, rounds=3):
    """For each size, send whole frames and a part of one more, and compare all that the whole ones must give.

    The first round has no pauses. Returns the cycles of its last frame but one, for each size.
    """
    generator, reset, periods = WindowGenerator(plan, row_ends=True), Signal(), []
    m = Module()
    m.submodules.generator = ResetInserter(reset)(generator)

    async def send(ctx, height, width, whole, gaps, stalls):
        geometry, element = plan.geometry.replace(height=height, width=width), plan.element
        frames = np.random.default_rng(random.getrandbits(32)).integers(
            element.min, element.max, (whole + 1, *geometry.in_shape), endpoint=True
        )
        order = "chw" if plan.block == 1 else "hwc"
        patches = reference.patches(
            frames[:whole], geometry.ksize, order=order, pad_value=plan.pad_value, **geometry.placement()
        )
        source, sink = (
            Framing(frames.shape[1:], plan.input.lanes, element),
            Framing(patches.shape[1:], plan.lanes, element),
        )
        offered = beats_of(frames, source)[: whole * source.beats + random.randrange(source.beats)]
        row = sink.beats // geometry.rows.out
        wanted = [
            (beat, n % sink.beats == sink.beats - 1, n % row == row - 1)
            for n, beat in enumerate(beats_of(patches, sink))
        ]
        if plan.runtime_size:
            ctx.set(generator.size, {"height": height, "width": width})
        ctx.set(reset, 1)
        ctx.set(generator.i.valid, 0)
        await ctx.tick().repeat(SETTLING_CYCLES + 1)
        ctx.set(reset, 0)
        sent, valid, given, ends, idle, cycle = 0, False, [], [], 0, 0
        while len(given) < len(wanted):
            valid = valid or (sent < len(offered) and random.random() >= gaps)
            ctx.set(generator.i.valid, valid)
            ctx.set(generator.i.payload.as_value(), offered[sent] if valid else random.getrandbits(16))
            ready = random.random() >= stalls
            ctx.set(generator.o.ready, ready)
            _, _, taken, shown, *beat = await ctx.tick().sample(
                generator.i.ready, generator.o.valid, generator.o.payload.as_value(), generator.last, generator.row_last
            )
            sent, valid = sent + (valid and taken), valid and not taken
            cycle, idle = cycle + 1, idle + 1
            if shown and ready:
                assert tuple(beat) == wanted[len(given)], f"beat {len(given)} at {height} x {width} is wrong"
                given.append(beat)
                ends, idle = ends + [cycle] * beat[1], 0
            assert idle < 20 * plan.cycles_per_frame + 200, f"hung after {len(given)} beats at {height} x {width}"
        return ends

    async def bench(ctx):
        for size in sizes or [plan.geometry.in_shape[:2]]:
            ends = await send(ctx, *size, 4, 0, 0)
            periods.append(ends[-2] - ends[-3])
            for _ in range(rounds - 1):
                await send(ctx, *size, random.choice([1, 2]), random.choice([0.1, 0.4]), random.choice([0, 0.3]))

    simulator = Simulator(m)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()
    return periods
