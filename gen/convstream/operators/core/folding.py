"""The search for the folding of a network's convolution: how many products it computes in a cycle, and which."""

from dataclasses import replace

from convstream_hdl import LayerPlan
from convstream_hdl.layer import foldings
from convstream_hdl.mac.plan import MAX_MACS
from convstream_hdl.network.conv import ConvNode

from .layer import Integers, Site

_MORE_MULTIPLIERS = 1.25, 2
"""A folding with more multipliers than the fewest that keep up can still be smaller in all, as when its lanes suit
the streams. The search looks this factor, plus this number, further."""


class FoldingSearch:
    """Every folding of the layer `plan`, which has these weights and this bias."""

    def __init__(self, plan: LayerPlan, weights: Integers, bias: Integers) -> None:
        self.weights, self.bias = weights, bias
        options = foldings(plan.fitted(weights, bias), most_macs=MAX_MACS // 2)
        self.options = sorted(((_worth(x), x.mac_cycles, x) for x in options), key=lambda option: option[:2])

    def cheapest(self, site: Site) -> ConvNode | None:
        """The node with the lowest price among those that keep the site's period."""
        lowest: tuple[float, ...] = (float("inf"),)
        best, fewest = None, MAX_MACS
        factor, extra = _MORE_MULTIPLIERS
        for multipliers, cycles, plan in self.options:
            if best and (site.price(multipliers) >= lowest or multipliers > fewest * factor + extra):
                break
            if cycles > site.period:
                continue
            layer = replace(plan, period=site.period, in_lanes=site.inputs[0].lanes, family=site.family)
            node = ConvNode(inputs=site.inputs, output=site.output, layer=layer, weights=self.weights, bias=self.bias)
            if node.cycles <= site.period:
                fewest = min(fewest, multipliers)
                if (price := site.price(node)) < lowest:
                    best, lowest = node, price
        return best


def _worth(plan: LayerPlan) -> int:
    """The MAC array's DSPs, or those that its adder graph is worth."""
    return plan.mac_multipliers + plan.algorithm_plan.array.scheme.dsps_in_logic
