"""The one error that bad input raises, and the checks that raise it."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from numbers import Integral


class ConvstreamError(ValueError):
    """Bad input or a failed tool. The message is one line that names the cause."""


def check_int(name: str, value: object, low: int, high: int) -> int:
    """Return `value` as an int, if it is a whole number from `low` to `high`."""
    if type(value) is int and low <= value <= high:  # plans make many checks, and Integral is slow
        return value
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise ConvstreamError(f"{name} must be an integer from {low} to {high}, not {value!r}")
    return int(value)


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    """Return `value` in lower case, if it is one of `choices`."""
    if not isinstance(value, str) or value.lower() not in choices:
        raise ConvstreamError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return value.lower()


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Turn a failed import into the command that installs the package's `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ConvstreamError(f"{error.name} is not installed: pip install 'convstream[{extra}]'") from None
