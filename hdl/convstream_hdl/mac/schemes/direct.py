"""The plain way to multiply: one product for each multiply-accumulate."""

from collections.abc import Sequence
from functools import cached_property

from amaranth.utils import ceil_log2

from ...cells import Pipeline, Timed
from ...cost import Multipliers, Parts
from ...labels import each
from .products import ProductScheme
from .scheme import Weights, as_operand


class Direct(ProductScheme):
    """Each input is multiplied by each filter's weight, and a tree of adders sums each filter's products."""

    name = "direct"

    @cached_property
    def dsps(self) -> int:
        return sum(self.family.dsps(count, self.centred_type.bits, self.weight_bits) for count in self.products)

    @property
    def latency(self) -> int:
        return self.family.multiply_latency(self.centred_type.bits, self.weight_bits) + ceil_log2(self.simd)

    def parts(self, bits: int) -> Parts:
        constant = self.constants is not None
        yield Multipliers(self.dsps, sum(self.products), self.centred_type.bits, self.weight_bits, constant)
        yield from self.tree_parts(self.filters, self.simd, self.centred_type.bits + self.weight_bits, bits)

    def sums(self, pipe: Pipeline, inputs: Sequence[Timed], weights: Weights, bits: int) -> list[Timed]:
        rows = [[(x, as_operand(w)) for x, w in zip(inputs, row, strict=True)] for row in weights]
        return [pipe.sum(terms, bits) for terms in each("filter", self.multiply(pipe, rows, weights))]
