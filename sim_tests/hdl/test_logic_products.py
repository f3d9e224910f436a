"""Layers that take no DSP: adder graphs for constant weights, and radix-4 products for stored ones."""

from random import Random

import numpy as np
import pytest

import convstream
from convstream.checks.draws import DRAWS
from convstream.estimate import estimate
from convstream_hdl.mac.schemes import Adders, InLogic, PairedInLogic
from convstream_hdl.mac.schemes.mixed import Mixed

IMAGE = {"channels": 2, "height": 3, "width": 4, "ksize": 2}


@pytest.mark.parametrize("seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.ci) for seed in range(4, 14))])
def test_random_layers_in_logic(quick, seed):
    kind = ["conv", "conv/loaded", "conv", "conv/tiled"][seed % 4]
    options = DRAWS[kind](Random(f"logic {seed}")) | {"algorithm": "logic", "windows": None}
    design = convstream.conv(**options | {"simd": 1 + seed % 4, "pe": 1 + seed % 3})
    assert design.plan.mac_multipliers == 0
    assert convstream.verify(design, frames=4, simulator=quick).cycles_per_frame == design.cycles_per_frame


@pytest.mark.parametrize(("simd", "pe", "scheme"), [(3, 1, InLogic), (4, 8, PairedInLogic)])
@pytest.mark.parametrize(("input_type", "weight_type"), [("u8", "s8"), pytest.param("s5", "u4", marks=pytest.mark.ci)])
def test_the_ends_of_the_types(quick, simd, pe, scheme, input_type, weight_type):
    low, high = {"s8": (-128, 127), "u4": (0, 15)}[weight_type]
    weights = [[[[(low, high)[row >> lane % 4 & 1]]] for lane in range(7)] for row in range(16)]
    types = {"input_type": input_type, "weight_type": weight_type}
    design = convstream.mac(weights=weights, **types, simd=simd, pe=pe, algorithm="logic")
    assert type(design.plan.scheme) is scheme or input_type != "u8"
    convstream.verify(design, frames=8, simulator=quick)


@pytest.mark.parametrize("options", [{"windows": 1}, {"windows": 3, "groups": 2}, {"multipliers": 0, "bias": -7}])
def test_a_whole_patch_of_constants_is_an_adder_graph(quick, options):
    design = convstream.conv(**IMAGE, filters=4, **options)
    assert (type(design.plan.mac.scheme), design.multipliers) == (Adders, 0)
    assert convstream.verify(design, simulator=quick).cycles_per_frame == design.cycles_per_frame


@pytest.mark.parametrize("weight_type", ["s2", "s8"])
def test_the_formulas_for_a_large_graph_hold(weight_type):
    design = convstream.conv(channels=9, height=3, width=3, ksize=3, filters=10, weight_type=weight_type, windows=1)
    scheme = design.plan.mac.scheme
    graph = scheme._graph(scheme.constants.values[0])
    assert scheme._graphs is None and graph.latency <= scheme.latency + 2
    np.testing.assert_allclose(scheme._adder_bits, graph.adder_bits, rtol=0.2)


def test_stored_weights_take_logic_only_where_dsps_are_ruled_out():
    assert convstream.conv(**IMAGE, filters=4, simd=4, pe=2).multipliers > 0
    design = convstream.conv(**IMAGE, filters=4, simd=4, pe=2, multipliers=0)
    assert (design.multipliers, design.facts()["algorithm"]) == (0, "logic")


def test_one_array_takes_both_dsps_and_logic(quick):
    design = convstream.conv(**IMAGE, filters=4, simd=4, pe=4, array_multipliers=5, target="ecp5")
    assert (type(design.plan.mac.scheme), design.multipliers) == (Mixed, 5)
    assert convstream.verify(design, frames=4, simulator=quick).cycles_per_frame == 12


def test_a_budget_of_luts_adds_products_to_those_of_the_dsps():
    layer = {"channels": 12, "height": 5, "width": 5, "ksize": 3, "stride": 2, "filters": 8, "multipliers": 10}
    alone, both = convstream.conv(**layer), convstream.conv(**layer, luts=4000)
    assert both.cycles_per_frame < alone.cycles_per_frame / 2 and 0 < both.multipliers <= 10
    assert estimate(both.from_stored(**both.stored_options).plan) == estimate(both.plan)
    assert estimate(both.plan).luts <= 4000


def test_a_sweep_gives_the_same_division_of_products_again():
    layer = {"channels": 12, "height": 5, "width": 5, "ksize": 3, "stride": 2, "filters": 8, "multipliers": 10}
    table = convstream.sweep(**layer, vary={"luts": [4000]}, jobs=1)
    (row,) = table
    assert estimate(table.design(row).plan).dsps == row["dsps"] <= 10


def test_a_folding_without_dsps_may_outgrow_a_typical_chip():
    layer = {"channels": 16, "height": 3, "width": 3, "ksize": 3, "filters": 16, "target": "ice40"}
    assert convstream.conv(**layer, simd=16, pe=16, multipliers=0).cycles_per_frame == 9
