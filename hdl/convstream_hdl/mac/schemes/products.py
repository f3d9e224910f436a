"""What the schemes that ask the FPGA family for separate products have in common."""

from functools import cached_property
from itertools import islice
from typing import cast

from amaranth import Const

from ...cells import Pipeline, Timed
from ..constants import odd_part
from .scheme import Scheme, Weights

Operands = list[list[tuple[Timed, Timed]]]
"""For each row of weights, the pairs of numbers to multiply."""


class ProductScheme(Scheme):
    """A scheme that forms pairs of operands from each row of weights, multiplies them, and adds the products."""

    @cached_property
    def spans(self) -> list[slice]:
        """The lanes whose weights go into each of a row's products."""
        return [slice(lane, lane + 1) for lane in range(self.simd)]

    @property
    def extra_rows(self) -> int:
        """The rows of zero weights that the scheme multiplies besides the filters'."""
        return 0

    @cached_property
    def products(self) -> list[int]:
        """For each set, the products that `multiply` asks the family for."""
        if self.constants is None:
            return [sum(self.filters + self.extra_rows * (s.stop - s.start > 1) for s in self.spans)] * self.sets
        zeros = [[0] * self.simd] * self.extra_rows
        return [
            sum(len({_product_key(row[span]) for row in rows + zeros} - {None}) for span in self.spans)
            for rows in self.constants.values.tolist()
        ]

    def multiply(self, pipe: Pipeline, rows: Operands, weights: Weights) -> list[list[Timed]]:
        """The product of each pair in `rows`, which have a pair for each of `spans`, made from `weights`.

        The family is asked for all at once, so that it may fit several into a DSP. With constant weights, equal
        products are made once, and a product by zero or by a power of two takes no multiplier.
        """
        if self.constants is None:
            products = iter(self.family.multiply(pipe, [pair for row in rows for pair in row]))
            return [list(islice(products, len(row))) for row in rows]
        values = [[cast(Const, weight.value).value for weight in row] for row in weights]
        pairs: dict[tuple[int, tuple[int, ...]], tuple[Timed, Timed]] = {}
        for operands, row in zip(rows, values, strict=True):
            for column, ((a, b), span) in enumerate(zip(operands, self.spans, strict=False)):
                if key := _product_key(row[span]):
                    factor = Timed(Const(key[0], b.value.shape()), b.time) if len(key) == 1 else b
                    pairs.setdefault((column, key), (a, factor))
        made = dict(zip(pairs, self.family.multiply(pipe, list(pairs.values())), strict=True))

        def product(column: int, a: Timed, own: list[int]) -> Timed:
            if len(own) > 1:
                return made[column, tuple(own)]
            odd = odd_part(own[0])
            if odd == -1 and (column, (odd,)) not in made:
                made[column, (odd,)] = pipe.register(-a.value, a.time, "negated")
            term = Timed(Const(0, 1), 0) if odd == 0 else a if odd == 1 else made[column, (odd,)]
            return term if own[0] == odd else Timed(term.value.shift_left((own[0] // odd).bit_length() - 1), term.time)

        return [
            [product(n, a, row[span]) for n, ((a, _), span) in enumerate(zip(operands, self.spans, strict=False))]
            for operands, row in zip(rows, values, strict=True)
        ]


def _product_key(weights: list[int]) -> tuple[int, ...] | None:
    """What the constant weights of two equal products have in common. None stands for no multiplier."""
    if len(weights) > 1:
        return tuple(weights)
    return (odd,) if abs(odd := odd_part(weights[0])) > 1 else None
