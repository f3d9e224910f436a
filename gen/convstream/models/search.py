"""Searching for the period, and the price of block RAM, at which a network best suits a budget."""

from bisect import bisect_left
from math import prod

from convstream_boards import Resources
from convstream_hdl import ConvstreamError
from convstream_hdl.network import NetworkPlan

from ..estimate import Budget, estimate
from ..estimate.budget import area, block_ram_prices
from .misfit import misfit
from .planner import OBJECTIVES, Choice, Planner

_USUAL_PRICES = 10
"""For the sake of speed alone, the price of a block RAM rises no further than the tenth, which is nearly twice a
chip's own ratio. ROMs in logic that are larger still would slow the clock and congest routing."""
_HOPELESS_LOAD = 1.25
"""The slowest plan is nearly the smallest. If it needs this much of some resource, no faster one is tried."""
_NEAR = 64
"""Once the fastest period is known to one part in this many, the search asks only whether anything beats its best."""


def search(planner: Planner, budget: Budget) -> Choice:
    """The smallest plan that reaches the budget's frame rate, or else the fastest that the budget allows."""
    return _Search(planner, budget).best()


class _Search:
    def __init__(self, planner: Planner, budget: Budget) -> None:
        self.planner, self.budget = planner, budget
        self.prices = block_ram_prices(budget.family)
        self.slowest = Choice(planner.slowest, OBJECTIVES[0], self.prices[0])

    def best(self) -> Choice:
        budget, every_price, hopeless = self.budget, self.prices, False
        if budget.limits_size:
            # A model that needs a high price to fit at all may go two steps further, to fit at some speed.
            thrifty = self._trading(self.slowest)
            self.prices = self.prices[: max(_USUAL_PRICES, self.prices.index(thrifty.luts_per_block_ram) + 3)]
            hopeless = max(budget.load(self._size(thrifty)).values()) > _HOPELESS_LOAD
        if budget.period is not None and (smallest := self._smallest(min(budget.period, self.slowest.period))):
            return smallest
        best = None
        for minimize in reversed(OBJECTIVES if budget.limits_size else OBJECTIVES[:1]):
            best = None if hopeless else self._fastest(minimize, best)
        if best is None:
            plans = [self._plan(self.slowest._replace(luts_per_block_ram=price)) for price in every_price[::3]]
            raise ConvstreamError(misfit(self.planner.graph, plans, budget))
        if budget.period is not None and (cycles := self._plan(best).cycles_per_frame) > budget.period:
            raise ConvstreamError(budget.too_slow("model", cycles))
        return best

    def _plan(self, choice: Choice) -> NetworkPlan:
        plan = self.planner.at(*choice)
        assert plan
        return plan

    def _size(self, choice: Choice) -> Resources:
        return estimate(self._plan(choice), self.budget.family)

    def _trading(self, choice: Choice) -> Choice:
        """`choice` at the lowest price at which it no longer lacks only block RAM, or else at the highest."""

        def settled(price: int) -> bool:
            return not self.budget.lacks_only_block_ram(self._size(choice._replace(luts_per_block_ram=price)))

        if settled(choice.luts_per_block_ram):
            return choice
        last = len(self.prices) - 1
        index = bisect_left(self.prices, True, 1, last, key=settled) if settled(self.prices[last]) else last
        return choice._replace(luts_per_block_ram=self.prices[index])

    def _allowed(self, period: int, minimize: str, price: int = 0) -> Choice | None:
        """An allowed plan that keeps `period`, with no higher a price than it needs, from `price` up."""
        choice = Choice(period, minimize, price or self.prices[0])
        plan = self.planner.at(*choice)
        if plan is None or plan.multipliers > self.budget.most_multipliers:
            return None
        if not self.budget.limits_size:
            return choice if plan.multipliers + plan.multipliers_in_logic <= self.budget.most_multipliers else None
        choice = self._trading(choice)
        return choice if self.budget.allows(self._size(choice)) else None

    def _smallest(self, period: int) -> Choice | None:
        prices = self.prices[0], self.prices[_USUAL_PRICES - 1]
        allowed = (self._allowed(period, minimize, price) for price in prices for minimize in reversed(OBJECTIVES))
        return min(filter(None, allowed), key=lambda each: area(self._size(each), self.budget.family), default=None)

    def _fastest(self, minimize: str, rival: Choice | None) -> Choice | None:
        """The fastest allowed plan, or `rival` if none beats that. The period doubles, and is then bisected."""
        too_fast = max(prod(tensor.shape[:2]) for tensor in self.planner.graph.tensors) - 1  # a pixel a cycle at most
        period = self._plan(rival).cycles_per_frame - 1 if rival else too_fast + 1
        while period <= too_fast or not (best := self._allowed(period, minimize)):
            if rival or period >= self.slowest.period:
                return rival
            too_fast, period = period, min(2 * period, self.slowest.period)
        while (gap := (cycles := self._plan(best).cycles_per_frame) - too_fast) > 1:
            period = cycles - 1 if gap * _NEAR < cycles else too_fast + gap // 2
            if faster := self._allowed(period, minimize):
                best = faster
            else:
                too_fast = period
        return best
