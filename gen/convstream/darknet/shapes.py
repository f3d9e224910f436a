"""The output shape of each kind of section that is not a convolution."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .sections import Section


class Shape(NamedTuple):
    height: int
    width: int
    channels: int


Outputs = Sequence[Shape | None]
"""The output shapes of the layers so far. None stands for an output that is no image."""


def sources(section: Section, key: str, earlier: Outputs) -> list[Shape]:
    """Return the shapes of the layers that `key` names: by index, or if negative by distance."""
    shapes = []
    for number in section.integers(key):
        if not -len(earlier) <= number < len(earlier):
            raise section.error(f"{key} names {number}, which is not a layer before layer {len(earlier)}", key)
        if (shape := earlier[number]) is None:
            raise section.error(f"{key} names {number}, a layer that gives no image", key)
        shapes.append(shape)
    return shapes


def route(section: Section, earlier: Outputs) -> Shape:
    """A route joins the channels of earlier layers, or of one of `groups` equal parts of each."""
    shapes, groups = sources(section, "layers", earlier), section.integer("groups", 1)
    if len({shape[:2] for shape in shapes}) > 1:
        sizes = " and ".join(f"{shape.height} x {shape.width}" for shape in shapes)
        raise section.error(f"joins layers of different sizes: {sizes}", "layers")
    if any(shape.channels % groups for shape in shapes):
        raise section.error(f"groups must divide the channels of each layer, not {groups}", "groups")
    return shapes[0]._replace(channels=sum(shape.channels for shape in shapes) // groups)


def strides(section: Section) -> tuple[int, int]:
    """Return the steps between windows, down the rows and then along the columns."""
    if section.flag("antialiasing"):
        raise section.error("antialiasing is not supported: it adds a hidden layer", "antialiasing")
    stride = section.integer("stride", 1)
    return section.integer("stride_y", stride), section.integer("stride_x", stride)


def pool_window(section: Section) -> tuple[int, int]:
    """Return a pool's size, and the padding of both sides together."""
    size = section.integer("size", section.integer("stride", 1))
    return size, section.integer("padding", size - 1, least=0)


def _pool(section: Section, x: Shape, _: Outputs) -> Shape:
    if section.flag("maxpool_depth"):
        return x._replace(channels=section.integer("out_channels", 1))
    size, padding = pool_window(section)
    height, width = ((side + padding - size) // step + 1 for side, step in zip(x[:2], strides(section), strict=True))
    return Shape(height, width, x.channels)


def _upsample(section: Section, x: Shape, _: Outputs) -> Shape:
    stride = section.integer("stride", 2, least=None)
    height, width = (side * stride if stride >= 0 else side // -stride for side in x[:2])
    return Shape(height, width, x.channels)


def _reorg(section: Section, x: Shape, _: Outputs) -> Shape | None:
    stride = section.integer("stride", 1)
    if section.flag("extra"):
        return None
    if section.flag("reverse"):
        return Shape(x.height * stride, x.width * stride, x.channels // stride**2)
    return Shape(x.height // stride, x.width // stride, x.channels * stride**2)


def _shortcut(section: Section, x: Shape, earlier: Outputs) -> Shape:
    sources(section, "from", earlier)
    return x


def _local(section: Section, x: Shape, _: Outputs) -> Shape:
    size = 1 if section.flag("pad") else section.integer("size", 1)
    height, width = ((side - size) // section.integer("stride", 1) + 1 for side in x[:2])
    return Shape(height, width, section.integer("filters", 1))


def padding(section: Section) -> int:
    """Return the padding on each side of a convolution. A non-zero `pad` means half the size, whatever `padding` is."""
    return section.integer("size", 1) // 2 if section.flag("pad") else section.integer("padding", 0, least=0)


def _deconvolution(section: Section, x: Shape, _: Outputs) -> Shape:
    border = section.integer("size", 1) - 2 * padding(section)
    height, width = ((side - 1) * section.integer("stride", 1) + border for side in x[:2])
    return Shape(height, width, section.integer("filters", 1))


_KEEP_SHAPE = "activation batchnorm dropout empty gaussian_yolo l2norm logistic normalization region silence yolo"

FROM_IMAGE: dict[str, Callable[[Section, Shape, Outputs], Shape | None]] = {
    **dict.fromkeys(_KEEP_SHAPE.split(), lambda section, x, _: x),
    "avgpool": lambda section, x, _: Shape(1, 1, x.channels),
    "crop": lambda section, x, _: Shape(section.integer("crop_height", 1), section.integer("crop_width", 1), x[2]),
    "deconvolutional": _deconvolution,
    "local": _local,
    "local_avgpool": _pool,
    "maxpool": _pool,
    "reorg": _reorg,
    "reorg3d": _reorg,
    "sam": _shortcut,
    "scale_channels": lambda section, x, earlier: sources(section, "from", earlier)[0],
    "shortcut": _shortcut,
    "upsample": _upsample,
}
"""Sections that read the image which the layer before gives."""

FROM_ANYTHING: dict[str, Callable[[Section, Outputs], Shape | None]] = {
    **dict.fromkeys(("contrastive", "cost", "detection", "softmax"), lambda section, _: None),
    "connected": lambda section, _: Shape(1, 1, section.integer("output", 1)),
    "route": route,
}
"""Sections that need no image from the layer before."""
