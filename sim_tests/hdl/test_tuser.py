"""Start-of-frame on tuser."""

from random import Random

import pytest
from amaranth.sim import Simulator

import convstream
from convstream_hdl import Framing, IntType
from convstream_hdl.streams import FrameAligner


def align(beats, packets, seed):
    """Send lists of values, each but the first with `start` on its first. Returns the output and the flags' order."""
    dut, random = FrameAligner(Framing((1, beats, 1), 1, IntType(8, False))), Random(seed)
    queue = [(value, n == 0 and index > 0) for index, packet in enumerate(packets) for n, value in enumerate(packet)]
    output, flags = [], []

    async def bench(ctx):
        offering = False
        for _ in range(250):
            offering = bool(queue) and (offering or random.random() < 0.7)
            ctx.set(dut.i.valid, offering)
            ctx.set(dut.i.payload[0], queue[0][0] if offering else 255)
            ctx.set(dut.start, queue[0][1] if offering else random.getrandbits(1))
            ctx.set(dut.o.ready, random.random() < 0.6)
            watched = dut.i.ready, dut.o.valid & dut.o.ready, dut.o.payload[0], dut.short, dut.long
            _, _, ready, moved, value, short, long = await ctx.tick().sample(*watched)
            if offering and ready:
                offering = not queue.pop(0)
            output.extend([value] * moved)
            flags.extend(["short"] * short + ["long"] * long)

    simulator = Simulator(dut)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()
    assert not queue
    return output, flags


@pytest.mark.parametrize("seed", range(3))
def test_short_frames_are_filled_and_long_ones_cut(seed):
    packets = [[91, 92], [1, 2, 3], [4], [5, 6, 7, 8, 9], [10, 11], [12, 13, 14, 15], [16, 17, 18]]
    output, flags = align(3, packets, seed)
    assert output == [1, 2, 3, 4, 0, 0, 5, 6, 7, 10, 11, 0, 12, 13, 14, 16, 17, 18]
    assert flags == ["short", "long", "short", "long"]


def test_a_frame_of_one_beat():
    assert align(1, [[], [1], [2, 3, 4], [5]], 0) == ([1, 2, 5], ["long"])


@pytest.mark.parametrize(
    ("simulator", "program"),
    [("icarus", "iverilog"), ("amaranth", "sh"), pytest.param("verilator", "verilator", marks=pytest.mark.ci)],
)
def test_verify_sends_a_short_and_a_long_frame_and_keeps_the_period(need, simulator, program):
    need(program)
    design = convstream.window(channels=1, height=3, width=4, ksize=3, pad=1, lanes=9, tuser=True)
    result = convstream.verify(design, frames=4, simulator=simulator)
    assert (result.frames, result.cycles_per_frame) == (11, 12)


def test_a_design_with_no_input_refuses_it():
    with pytest.raises(TypeError, match="tuser"):
        convstream.address(channels=1, height=2, width=2, ksize=1, tuser=True)
