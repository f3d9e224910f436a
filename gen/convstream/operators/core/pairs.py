"""Layers that take one element from each of two tensors."""

from math import prod
from typing import Any

import numpy as np

from convstream_hdl import IntType

from .builder import Builder, View
from .layer import Layer, Tensor, require
from .lookup import as_tables, check_entries, distinct_pairs, lookup


def paired(builder: Builder, kind: type[Layer], a: View, b: View, element: IntType, **fields: Any) -> View:
    """Add a layer of that kind for the tensors `a` and `b`. Its `compute` must take arrays of any shape.

    If both are functions of one tensor, as in x * sigmoid(x), the result is one too, and needs only a table.
    """
    shape = np.broadcast_shapes(a.shape, b.shape)
    require(prod(shape) == a.places.size == b.places.size, f"it broadcasts {a.shape} against {b.shape}")
    a, b = (x.moved(lambda places: places.reshape(shape)) for x in (a, b))
    (root, a_tables, a_choices), (other_root, b_tables, b_choices) = as_tables(builder, a), as_tables(builder, b)
    aligned = np.array_equal(a.places, b.places)
    if aligned and root.stream == other_root.stream:
        firsts, seconds, choices = distinct_pairs(a_choices, b_choices)
        check_entries(len(firsts), root.type)
        layer = kind(name="", sources=(), output=Tensor((1, 1, 1), element), **fields)
        tables = layer.compute(a_tables[firsts], b_tables[seconds]).reshape(len(firsts), -1)
        return lookup(builder, root, tables, element, choices)
    if aligned and builder.open_streams >= {a.stream, b.stream}:
        builder.open_streams.add(
            stream := builder.add(kind, [a.stream, b.stream], (1, 1, prod(shape)), element, **fields)
        )
        return View(stream, a.places, element)
    # The result keeps the order of `a`, and `b` has to follow it.
    places = builder.positions(a, a.places.reshape(1, 1, -1)).reshape(shape)
    frame = builder.frame_shape(a.stream)
    second = builder.ordered(b, b.places.ravel()[np.argsort(places, axis=None)].reshape(frame))
    return View(builder.add(kind, [a.stream, second], frame, element, **fields), places, element)
