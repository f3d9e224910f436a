"""The shape of a convolution."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import ConvstreamError, check_choice, check_int
from .axis import MAX_MIRRORED_PAD, PAD_MODES, Axis

# These limits lie far above any layer in use, and keep a mistyped size from taking hours or all memory.
MAX_SIDE = 65_536
MAX_CHANNELS = 1 << 20
MAX_KERNEL = 256
MAX_PATCH = 1 << 20
MAX_FRAME = 1 << 32
MAX_BUFFER = 1 << 26
"""The last three count elements: those of a patch, of a padded frame, and of the rows that one window spans."""

Sizes = int | Sequence[int]


@dataclass(frozen=True, init=False)
class Geometry:
    """An image and the windows taken from it.

    `ksize`, `stride` and `dilation` take one number or (rows, columns). `pad` takes one number,
    (rows, columns) or (top, left, bottom, right). `pad_mode` is one of PAD_MODES, with NumPy's meanings.
    """

    channels: int
    rows: Axis
    columns: Axis

    def __init__(
        self,
        *,
        channels: int,
        height: int,
        width: int,
        ksize: Sizes,
        stride: Sizes = 1,
        dilation: Sizes = 1,
        pad: Sizes = 0,
        pad_mode: str = "constant",
    ) -> None:
        sizes = check_int("height", height, 1, MAX_SIDE), check_int("width", width, 1, MAX_SIDE)
        mode = check_choice("pad_mode", pad_mode, PAD_MODES)
        pads = _spread("pad", pad, 4, 0, MAX_SIDE)
        if mode != "constant" and max(pads) > MAX_MIRRORED_PAD:
            raise ConvstreamError(f"pad can be at most {MAX_MIRRORED_PAD} with pad_mode {mode}, not {max(pads)}")
        rows, columns = map(
            Axis,
            sizes,
            _spread("ksize", ksize, 2, 1, MAX_KERNEL),
            _spread("stride", stride, 2, 1, MAX_SIDE),
            _spread("dilation", dilation, 2, 1, MAX_SIDE),
            pads[:2],
            pads[2:],
            (mode, mode),
        )
        object.__setattr__(self, "channels", check_int("channels", channels, 1, MAX_CHANNELS))
        object.__setattr__(self, "rows", rows)
        object.__setattr__(self, "columns", columns)
        self._check_sizes()

    @classmethod
    def of_axes(cls, channels: int, rows: Axis, columns: Axis) -> "Geometry":
        """A geometry that a block derives from a checked one, and to which users' limits do not apply."""
        geometry = object.__new__(cls)
        vars(geometry).update(channels=channels, rows=rows, columns=columns)
        return geometry

    def _check_sizes(self) -> None:
        for name, axis in ("height", self.rows), ("width", self.columns):
            if axis.out < 1:
                raise ConvstreamError(
                    f"the kernel (ksize {axis.ksize}, dilation {axis.dilation}) is larger than "
                    f"the padded {name}, {axis.size + axis.before + axis.after}"
                )
        height, width = (axis.before + axis.size + axis.after for axis in (self.rows, self.columns))
        for what, elements, limit in (
            ("a patch (channels x ksize)", self.patch, MAX_PATCH),
            ("a padded frame (height x width x channels)", height * width * self.channels, MAX_FRAME),
            ("the line buffer", self.rows.span * width * self.channels, MAX_BUFFER),
        ):
            if elements > limit:
                raise ConvstreamError(f"{what} is too large: {elements:,} elements, the limit is {limit:,}")

    @property
    def in_shape(self) -> tuple[int, int, int]:
        """The image's height, width and channels: (H, W, C)."""
        return self.rows.size, self.columns.size, self.channels

    @property
    def out_size(self) -> tuple[int, int]:
        """The rows and the columns of windows: (Ho, Wo)."""
        return self.rows.out, self.columns.out

    @property
    def ksize(self) -> tuple[int, int]:
        return self.rows.ksize, self.columns.ksize

    @property
    def pad_mode(self) -> str:
        return self.rows.mode

    @property
    def taps(self) -> int:
        """The pixels in one window."""
        return self.rows.ksize * self.columns.ksize

    @property
    def patch(self) -> int:
        """K: the elements in one patch."""
        return self.taps * self.channels

    @property
    def windows(self) -> int:
        """P: the patches in one frame."""
        return self.rows.out * self.columns.out

    def placement(self) -> dict[str, Any]:
        """The keywords that say where windows lie: stride, dilation, pad and any pad_mode but constant."""
        rows, columns = self.rows, self.columns
        return {
            "stride": [rows.stride, columns.stride],
            "dilation": [rows.dilation, columns.dilation],
            "pad": [rows.before, columns.before, rows.after, columns.after],
            **({} if self.pad_mode == "constant" else {"pad_mode": self.pad_mode}),
        }

    def options(self) -> dict[str, Any]:
        """The keywords that build this geometry, as plain JSON values."""
        sizes = {"channels": self.channels, "height": self.rows.size, "width": self.columns.size}
        return {**sizes, "ksize": list(self.ksize), **self.placement()}

    def replace(self, **changes: Any) -> "Geometry":
        return Geometry(**self.options() | changes)


def _spread(name: str, value: Sizes, count: int, low: int, high: int) -> list[int]:
    """Return `count` checked numbers for the option `name`, by repeating the one, two or four that were given."""
    values = list(value) if isinstance(value, list | tuple | np.ndarray) else [value]
    if len(values) not in (1, 2, count):
        allowed = "1, 2 or 4" if count == 4 else "1 or 2"
        raise ConvstreamError(f"{name} takes {allowed} numbers, not {len(values)}")
    return [check_int(name, item, low, high) for item in values] * (count // len(values))
