"""The ways to multiply, and the choice among them. A new way is one module here, and one entry in SCHEMES."""

from functools import lru_cache
from typing import Any

from .direct import Direct
from .double_paired import DoublePaired
from .packed import Packed
from .paired import Paired
from .scheme import Scheme

SCHEMES: tuple[type[Scheme], ...] = (Direct, Packed, Paired, DoublePaired)
PRODUCTS = ("auto", *dict.fromkeys(scheme.name for scheme in SCHEMES))
"""The values that a MAC array's `algorithm` takes."""


@lru_cache(maxsize=4096)
def cheapest(algorithm: str, **fields: Any) -> Scheme:
    """The scheme with the least price, of those that `algorithm` allows. `fields` are those of a Scheme."""
    schemes = [kind(**fields) for kind in SCHEMES if algorithm in ("auto", kind.name)]
    return min((scheme for scheme in schemes if scheme.applies), key=lambda scheme: scheme.price)
