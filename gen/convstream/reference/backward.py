"""col2im, and the gradients of a convolution."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from convstream_hdl.errors import ConvstreamError, check_choice, check_int
from convstream_hdl.params.geometry import Geometry, Sizes

from .convolution import Placement, magnitude, patches


def _geometry(shape: Sequence[int], ksize: Sizes, placement: Placement) -> Geometry:
    if np.shape(shape) != (3,):
        raise ConvstreamError(f"shape must be the image's (height, width, channels), not {shape!r}")
    geometry = Geometry(height=shape[0], width=shape[1], channels=shape[2], ksize=ksize, **placement)
    if geometry.pad_mode != "constant":
        raise ConvstreamError(f"col2im and gradients take only pad_mode constant, not {geometry.pad_mode}")
    return geometry


def _sum_type(terms: int, *factors: NDArray[Any]) -> type:
    """The type of a sum of so many products: float64, or for integers int64, which it must not overflow."""
    if any(factor.dtype.kind not in "biu" for factor in factors):
        return np.float64
    if terms * np.prod([magnitude(factor) for factor in factors]) >= 2**63:
        raise ConvstreamError("these sums could overflow 64 bits")
    return np.int64


def _check_tail(name: str, array: NDArray[Any], tail: tuple[int, ...]) -> None:
    if array.shape[-len(tail) :] != tail:
        raise ConvstreamError(f"{name} must be shaped (..., {', '.join(map(str, tail))}), not {array.shape}")


def _scatter(windows: NDArray[Any], geometry: Geometry, kind: type) -> NDArray[Any]:
    """Add (..., Ho, Wo, R, S, C) into a padded image one tap at a time, and cut the padding off."""
    rows, columns = geometry.rows, geometry.columns
    padded = [axis.before + axis.size + axis.after for axis in (rows, columns)]
    image: NDArray[Any] = np.zeros((*windows.shape[:-5], *padded, geometry.channels), kind)
    for r, s in np.ndindex(geometry.ksize):
        met = image[..., r * rows.dilation :: rows.stride, s * columns.dilation :: columns.stride, :]
        met[..., : rows.out, : columns.out, :] += windows[..., r, s, :].astype(kind)
    return image[..., rows.before : rows.before + rows.size, columns.before : columns.before + columns.size, :].copy()


def overlap(shape: Sequence[int], ksize: Sizes, **placement: Unpack[Placement]) -> NDArray[np.int64]:
    """How many windows read each pixel of an image of `shape`, (H, W, C), as an array (H, W)."""
    geometry = _geometry(shape, ksize, placement).replace(channels=1)
    return _scatter(np.broadcast_to(1, (*geometry.out_size, *geometry.ksize, 1)), geometry, np.int64)[..., 0]


def add_patches(
    windows: ArrayLike, shape: Sequence[int], ksize: Sizes, *, order: str = "hwc", **placement: Unpack[Placement]
) -> NDArray[Any]:
    """The adjoint of `patches`: each element of (..., Ho, Wo, K) is added to its pixel in an image of `shape`."""
    each, geometry = np.asarray(windows), _geometry(shape, ksize, placement)
    _check_tail("the patches", each, (*geometry.out_size, geometry.patch))
    kind = _sum_type(int(overlap(shape, ksize, **placement).max()), each)
    if check_choice("order", order, ("hwc", "chw")) == "hwc":
        return _scatter(each.reshape(*each.shape[:-1], *geometry.ksize, -1), geometry, kind)
    return _scatter(np.moveaxis(each.reshape(*each.shape[:-1], -1, *geometry.ksize), -3, -1), geometry, kind)


def col2im(
    matrix: ArrayLike, shape: Sequence[int], ksize: Sizes, *, convention: str, **placement: Unpack[Placement]
) -> NDArray[Any]:
    """The adjoint of `im2col`: (..., K, P) for `darknet`, or (..., P, K) for `rows`, to an image of `shape`."""
    rows, geometry = np.asarray(matrix), _geometry(shape, ksize, placement)
    darknet = check_choice("convention", convention, ("darknet", "rows")) == "darknet"
    _check_tail("the matrix", rows, (geometry.patch, geometry.windows)[:: 1 if darknet else -1])
    rows = rows.swapaxes(-1, -2) if darknet else rows
    return add_patches(rows.reshape(*rows.shape[:-2], *geometry.out_size, -1), shape, ksize, order="chw", **placement)


def _product(a: NDArray[Any], b: NDArray[Any], kind: type) -> NDArray[Any]:
    """a @ b, through BLAS where that is exact."""
    working = np.float64 if magnitude(a) * magnitude(b) * a.shape[-1] < 2**53 else kind
    return (a.astype(working) @ b.astype(working)).astype(kind)


def input_gradient(
    gradient: ArrayLike, weights: ArrayLike, shape: Sequence[int], *, groups: int = 1, **placement: Unpack[Placement]
) -> NDArray[Any]:
    """The gradient at `conv2d`'s input of `shape`, from that at its output, (..., Ho, Wo, M)."""
    delta, kernel = np.asarray(gradient), np.asarray(weights)
    check_int("groups", groups, 1, 1 << 20)
    if kernel.ndim != 4 or len(kernel) % groups or tuple(shape[-1:]) != (kernel.shape[1] * groups,):
        raise ConvstreamError(f"weights {kernel.shape} in {groups} groups do not suit an image {tuple(shape)}")
    geometry, share = _geometry(shape, kernel.shape[2:], placement), len(kernel) // groups
    _check_tail("the gradient", delta, (*geometry.out_size, len(kernel)))
    kind = _sum_type(share, delta, kernel)
    spread = _product(delta.reshape(-1, groups, share).swapaxes(0, 1), kernel.reshape(groups, share, -1), kind)
    return add_patches(
        spread.swapaxes(0, 1).reshape(*delta.shape[:-1], -1), shape, geometry.ksize, order="chw", **placement
    )


def weight_gradient(
    x: ArrayLike,
    gradient: ArrayLike,
    ksize: Sizes,
    *,
    groups: int = 1,
    pad_value: float = 0,
    **placement: Unpack[Placement],
) -> NDArray[Any]:
    """The gradient at `conv2d`'s weights, (M, C / groups, R, S), summed over a batch."""
    delta, windows = np.asarray(gradient), patches(x, ksize, order="chw", pad_value=pad_value, **placement)
    geometry = _geometry(np.shape(x)[-3:], ksize, placement)
    if delta.shape[:-1] != windows.shape[:-1]:
        raise ConvstreamError(f"the gradient must be shaped {windows.shape[:-1]} and the filters, not {delta.shape}")
    filters = delta.shape[-1]
    if geometry.channels % check_int("groups", groups, 1, 1 << 20) or filters % groups:
        raise ConvstreamError(f"groups must divide the {geometry.channels} channels and {filters} filters")
    left = delta.reshape(-1, groups, filters // groups).transpose(1, 2, 0)
    right = windows.reshape(-1, groups, geometry.patch // groups).swapaxes(0, 1)
    return _product(left, right, _sum_type(left.shape[-1], left, right)).reshape(filters, -1, *geometry.ksize)
