"""The ways to multiply, and the choice among them. A new way is one module here, and one entry in SCHEMES."""

from functools import lru_cache
from typing import Any

from ...errors import ConvstreamError
from .adders import Adders
from .direct import Direct
from .double_paired import DoublePaired
from .logic import InLogic, PairedInLogic
from .packed import Packed
from .paired import Paired
from .scheme import Scheme

SCHEMES: tuple[type[Scheme], ...] = (Direct, Packed, Paired, DoublePaired, Adders, InLogic, PairedInLogic)
PRODUCTS = ("auto", *dict.fromkeys(scheme.name for scheme in SCHEMES))
"""The values that a MAC array's `algorithm` takes."""


@lru_cache(maxsize=4096)
def cheapest(algorithm: str, use_dsps: bool, **fields: Any) -> Scheme:
    """The scheme with the least price, of those that `algorithm` allows. `fields` are those of a Scheme.

    Without `use_dsps`, any scheme that takes no DSP comes before all that do.
    """
    automatic = [kind for kind in SCHEMES if not (use_dsps and kind.only_without_dsps)]
    named = [
        kind(**fields) for kind in SCHEMES if algorithm == kind.name or (algorithm == "auto" and kind in automatic)
    ]
    if not (schemes := [scheme for scheme in named if scheme.applies]):
        raise ConvstreamError(f"algorithm {algorithm} needs {named[0].needs}")
    return min(schemes, key=lambda scheme: (not use_dsps and scheme.dsps > 0, scheme.price))
