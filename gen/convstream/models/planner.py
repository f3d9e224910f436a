"""Choosing every layer's parallelism, so that all take about the same time for a frame."""

from dataclasses import replace
from functools import partial
from math import prod
from typing import NamedTuple

from convstream_boards import Resources
from convstream_boards.families import family_for
from convstream_hdl import ConvstreamError, Family, Framing
from convstream_hdl.cost import Plan
from convstream_hdl.network import NetworkPlan
from convstream_hdl.params import divisors
from convstream_hdl.params.framing import MAX_LANES

from ..estimate import estimate
from ..estimate.budget import area
from ..operators.core.layer import Site, Tensor
from .graph import Graph

OBJECTIVES = ("multipliers", "area")
"""What each layer can minimize, among its ways to keep the period."""


class Choice(NamedTuple):
    """What the search settles. It is enough to plan the same network again."""

    period: int
    """The most cycles that a frame may take."""
    minimize: str
    """One of OBJECTIVES."""
    luts_per_block_ram: int = 0
    """The LUTs that are spent to save a block RAM."""


class Planner:
    """Given a period, each stream has the fewest lanes that carry it, so each layer can be chosen alone.

    The hardware is generated for the family `target`, and its size is estimated on the family `estimated_on`.
    """

    def __init__(self, graph: Graph, target: str, estimated_on: str) -> None:
        self.graph, self.family, self.estimated_on = graph, family_for(target), estimated_on
        self._plans: dict[Choice, NetworkPlan | None] = {}

    def at(self, period: int, minimize: str, luts_per_block_ram: int = 0) -> NetworkPlan | None:
        """The least hardware that takes at most `period` cycles for a frame, if any does."""
        if (choice := Choice(period, minimize, luts_per_block_ram)) not in self._plans:
            self._plans[choice] = self._plan(choice)
        return self._plans[choice]

    def _plan(self, choice: Choice) -> NetworkPlan | None:
        streams, nodes, graph, period = [], [], self.graph, choice.period
        family = replace(self.family, luts_per_block_ram=choice.luts_per_block_ram)
        price = partial(self._price, choice.minimize, family)
        for tensor in graph.tensors:
            if (framing := _framing(tensor, period)) is None:
                return None
            streams.append(framing)
        for number, layer in enumerate(graph.layers, 1):
            inputs = tuple(streams[source] for source in layer.sources)
            try:
                node = layer.lower(Site(inputs, streams[number], period, family, price))
            except ConvstreamError as error:
                raise ConvstreamError(f"layer {number} ({layer.title}, {layer.name!r}): {error}") from None
            if node is None or node.cycles > period:
                return None
            nodes.append(node)
        sources = tuple(layer.sources for layer in graph.layers)
        return NetworkPlan(streams[0], tuple(nodes), sources, graph.outputs, family)

    def smallest(self) -> NetworkPlan:
        """The plan with the fewest multipliers."""
        plan = self.at(self.slowest, OBJECTIVES[0])
        assert plan
        return plan

    @property
    def slowest(self) -> int:
        """A period past which nothing gets smaller."""
        return max(self.graph.input.slowest_period, *(layer.slowest_period for layer in self.graph.layers))

    def _price(self, minimize: str, family: Family, plan: Plan | int) -> tuple[float, ...]:
        size = Resources(dsps=plan) if isinstance(plan, int) else estimate(plan, self.estimated_on, family)
        multipliers = size.dsps + (0 if isinstance(plan, int) else plan.multipliers_in_logic)
        return multipliers if minimize == "multipliers" else 0, area(size, self.estimated_on, family.luts_per_block_ram)


def _framing(tensor: Tensor, period: int) -> Framing | None:
    """The stream with the fewest lanes that divide the channels and carry a frame in `period` cycles."""
    lanes = next((n for n in divisors(tensor.shape[-1]) if prod(tensor.shape) <= n * period), None)
    return Framing(tensor.shape, lanes, tensor.type) if lanes and lanes <= MAX_LANES else None
