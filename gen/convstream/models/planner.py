"""Choosing every layer's parallelism, so that all take about the same time for a frame."""

from collections.abc import Callable
from functools import partial
from math import prod

from convstream_boards import Resources
from convstream_boards.families import family_for
from convstream_hdl import ConvstreamError, Framing
from convstream_hdl.cost import Plan
from convstream_hdl.network import NetworkPlan
from convstream_hdl.params import divisors
from convstream_hdl.params.framing import MAX_LANES

from ..estimate import Budget, estimate
from ..estimate.budget import area
from ..operators.core.layer import Site, Tensor
from .graph import Graph

OBJECTIVES = ("multipliers", "area")
"""What each layer can minimize, among its ways to keep the period."""


class Planner:
    """Given a period, each stream has the fewest lanes that carry it, so each layer can be chosen alone.

    The hardware is generated for the family `target`, and its size is estimated on the family `estimated_on`.
    """

    def __init__(self, graph: Graph, target: str, estimated_on: str) -> None:
        self.graph, self.family, self.estimated_on = graph, family_for(target), estimated_on

    def at(self, period: int, minimize: str) -> NetworkPlan | None:
        """The least hardware that takes at most `period` cycles for a frame, if any does."""
        streams, nodes, graph = [], [], self.graph
        for tensor in graph.tensors:
            if (framing := _framing(tensor, period)) is None:
                return None
            streams.append(framing)
        for number, layer in enumerate(graph.layers, 1):
            inputs = tuple(streams[source] for source in layer.sources)
            try:
                node = layer.lower(Site(inputs, streams[number], period, self.family, partial(self._price, minimize)))
            except ConvstreamError as error:
                raise ConvstreamError(f"layer {number} ({layer.title}, {layer.name!r}): {error}") from None
            if node is None or node.cycles > period:
                return None
            nodes.append(node)
        sources = tuple(layer.sources for layer in graph.layers)
        return NetworkPlan(streams[0], tuple(nodes), sources, graph.outputs, self.family)

    def within(self, budget: Budget) -> tuple[int, str]:
        """The arguments of `at` for the smallest plan that reaches the budget's frame rate, or else the fastest."""

        def allowed(period: int, minimize: str) -> NetworkPlan | None:
            plan = self.at(period, minimize)
            if plan is None or plan.multipliers > budget.most_multipliers:
                return None
            if budget.limits_size:
                return plan if budget.allows(estimate(plan, self.estimated_on)) else None
            return plan if plan.multipliers + plan.multipliers_in_logic <= budget.most_multipliers else None

        if budget.period is not None:
            for minimize in reversed(OBJECTIVES):
                if allowed(period := min(budget.period, self.slowest), minimize):
                    return period, minimize
        found = [self._fastest(allowed, each) for each in reversed(OBJECTIVES if budget.board else OBJECTIVES[:1])]
        if not any(found):
            needs = budget.shortage(estimate(self.smallest(), self.estimated_on))
            raise ConvstreamError(f"this model does not fit: at its smallest it needs {needs}")
        cycles, period, minimize = min(filter(None, found), key=lambda each: each[0])
        if budget.period is not None and cycles > budget.period:
            raise ConvstreamError(budget.too_slow("model", cycles))
        return period, minimize

    def smallest(self) -> NetworkPlan:
        """The plan with the fewest multipliers."""
        plan = self.at(self.slowest, OBJECTIVES[0])
        assert plan
        return plan

    @property
    def slowest(self) -> int:
        """A period past which nothing gets smaller."""
        return max(self.graph.input.slowest_period, *(layer.slowest_period for layer in self.graph.layers))

    def _price(self, minimize: str, plan: Plan | int) -> tuple[float, ...]:
        size = Resources(dsps=plan) if isinstance(plan, int) else estimate(plan, self.estimated_on)
        multipliers = size.dsps + (0 if isinstance(plan, int) else plan.multipliers_in_logic)
        return multipliers if minimize == "multipliers" else 0, area(size, self.estimated_on)

    def _fastest(self, allowed: Callable[[int, str], NetworkPlan | None], minimize: str) -> tuple[int, int, str] | None:
        """The cycles, the period and `minimize`. The period doubles until a plan is allowed, and is then bisected."""
        period, slowest = max(prod(tensor.shape[:2]) for tensor in self.graph.tensors), self.slowest
        too_fast = period - 1
        while not (best := allowed(period, minimize)):
            if period >= slowest:
                return None
            too_fast, period = period, min(2 * period, slowest)
        while best.cycles_per_frame - too_fast > 1:
            middle = (too_fast + best.cycles_per_frame) // 2
            if plan := allowed(middle, minimize):
                best, period = plan, middle
            else:
                too_fast = middle
        return best.cycles_per_frame, period, minimize


def _framing(tensor: Tensor, period: int) -> Framing | None:
    """The stream with the fewest lanes that divide the channels and carry a frame in `period` cycles."""
    lanes = next((n for n in divisors(tensor.shape[-1]) if prod(tensor.shape) <= n * period), None)
    return Framing(tensor.shape, lanes, tensor.type) if lanes and lanes <= MAX_LANES else None
