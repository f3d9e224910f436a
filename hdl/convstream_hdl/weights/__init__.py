"""The places for a layer's weights: built in, loaded between frames, or passing by once for each tile of patches.

Each place is one module, with a Storage that chooses it, a StoragePlan that sizes it, and the layer's component.
"""

from .loaded import Loaded, LoadedLayer
from .port import WeightFormat
from .rom import ConvLayer, Rom
from .storage import Storage, StoragePlan
from .tiled import Tiled, TiledLayer

__all__ = [
    "ConvLayer",
    "Loaded",
    "LoadedLayer",
    "Rom",
    "Storage",
    "StoragePlan",
    "Tiled",
    "TiledLayer",
    "WeightFormat",
]
