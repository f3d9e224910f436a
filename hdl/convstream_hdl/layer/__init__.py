"""A whole convolution layer."""

from ..weights import ConvLayer
from .budget import fastest, folded, foldings
from .plan import ALGORITHM_NAMES, LayerPlan

__all__ = ["ALGORITHM_NAMES", "ConvLayer", "LayerPlan", "fastest", "folded", "foldings"]
