"""Adder graphs: their sums, their widths and their size."""

import numpy as np
import pytest
from amaranth import Module, Signal
from amaranth.sim import Simulator

from convstream_hdl.adders import Range, adder_graph
from convstream_hdl.cells import Pipeline, Timed

BYTE = Range(0, 255)
BINOMIAL = np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1])
SOBEL = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])


def simulated(graph, ranges, vectors):
    m, results = Module(), []
    m.d.sync += Signal().eq(0)
    inputs = [Signal(each.shape) for each in ranges]
    sums = graph.sums(Pipeline(m), [Timed(each, 0) for each in inputs])

    async def bench(ctx):
        for vector in [*vectors, *[vectors[0]] * graph.latency]:
            for signal, value in zip(inputs, vector, strict=True):
                ctx.set(signal, int(value))
            results.append([ctx.get(total.value) for total in sums])
            await ctx.tick()

    simulator = Simulator(m)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
    return results[graph.latency :]


@pytest.mark.parametrize("seed", range(40))
def test_sums_are_exact_at_the_ends_of_their_ranges(seed):
    rng = np.random.default_rng(seed)
    shape, reach = rng.integers(1, 6, 2), 1 << rng.integers(1, 12)
    matrix = rng.integers(-reach, rng.choice([1, reach]), shape) * (rng.random(shape) < 0.8) << rng.choice(
        [0, 0, 0, 9], shape
    )
    ranges = [Range(*rng.choice([(0, 1), (-1, 0), (0, 255), (-128, 127), (-3, 900)]).tolist()) for _ in matrix.T]
    low, high = np.array(ranges).T
    vectors = np.concatenate([np.where(matrix > 0, low, high), np.where(matrix > 0, high, low)])
    vectors = np.concatenate([vectors, rng.integers(low, high + 1, (12, len(low)))])
    assert simulated(adder_graph(matrix, ranges), ranges, vectors) == (vectors @ matrix.T).tolist()


def test_a_matrix_of_several_blocks_gives_every_weight():
    rng = np.random.default_rng(0)
    matrix = rng.integers(-4, 4, (40, 150)) * (rng.random((40, 150)) < 0.1)
    graph = adder_graph(matrix, [BYTE] * 150)
    weights = list(np.eye(150, dtype=int))
    for node in graph.adders:
        weights.append(sum(term.sign * weights[term.node] << term.shift for term in node.terms))
    np.testing.assert_array_equal([weights[term.node] << term.shift for term in graph.outputs], matrix)


@pytest.mark.parametrize(
    ("matrix", "theirs"),
    [
        (BINOMIAL.reshape(1, -1), 26),
        (np.stack([SOBEL.ravel(), SOBEL.T.ravel()]), 8),
        (np.random.default_rng(0).integers(-128, 128, (16, 27)), 602),
        (np.random.default_rng(1).integers(-128, 128, (16, 27)), 600),
    ],
)
def test_graphs_have_no_more_adders_than_those_of_da4ml(matrix, theirs):
    """The figures are those of `da4ml.cmvm.solve` in version 0.6.0, at its defaults."""
    assert len(adder_graph(matrix, [BYTE] * matrix.shape[1]).adders) <= theirs


def test_zeros_and_powers_of_two_cost_nothing():
    graph = adder_graph([[0, 8, 0], [0, 0, 0]], [BYTE] * 3)
    assert (graph.adder_bits, graph.latency) == (0, 0)
