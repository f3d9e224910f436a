"""The host's end of the serial protocol."""

import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from convstream_boards import BOARDS
from convstream_boards.shell import protocol as p
from convstream_hdl.errors import ConvstreamError, check_int

from ..beats import from_beats, to_beats
from ..designs.base import Frames
from ..emit.manifest import Folder
from ..estimate.budget import check_rate
from ..sim.job import Progress
from .wrapping import identity, only_input

TIMEOUT = 2.0
MOST_SILENT_FRAMES = 64
"""A sound board may think for this many frames' cycles, which covers the latency of a deep network."""
_ESCAPE = bytes([p.ESCAPE])
_LITERAL, _CREDIT, _RESET, _CHECK = (bytes([p.ESCAPE, code]) for code in (p.LITERAL, p.CREDIT, p.RESET, p.CHECK))
_POLL = 0.02
_DAMAGED = "bytes were lost or changed on the serial line, so there is no result: run again, or build for a lower baud"


class LinkError(ConvstreamError):
    """The board did not answer as the design should."""


class Link:
    """One session with a board, on an open pyserial port. `timeout` is the seconds that an answer may take."""

    def __init__(self, port: Any, identity: bytes, timeout: float) -> None:
        self.port, self.timeout = port, timeout
        self.sent_sum, self.received_sum = p.seeds(identity)
        self.unparsed, self.data = b"", bytearray()
        self.credits, self.checking = 0, False

    def greet(self) -> None:
        """Reset the board, whatever state it was left in, and check that it holds the design."""
        self.port.reset_input_buffer()
        self.port.write(b"\0" + _RESET)  # the first byte ends any message that was cut short
        self._send(_CHECK)
        self.received_sum = zlib.crc32(_CHECK, self.received_sum)
        expected, heard, deadline = _CHECK + self._sums(), b"", time.monotonic() + self.timeout
        while heard != expected:
            if time.monotonic() > deadline:
                raise LinkError(f"{self.port.name} {_diagnosis(heard, len(expected), self.port.baudrate)}")
            heard = (heard + self._read())[-len(expected) :]

    def exchange(self, data: bytes, expected: int, patience: float, progress: Progress | None = None) -> bytes:
        """Send all of `data` while receiving `expected` bytes, and return those once the checksums agree."""
        sent = credited = 0
        moved = heard = time.monotonic()
        while sent < len(data) or len(self.data) < expected:
            piece = data[sent : self.credits * p.CHUNK + p.BOARD_WINDOW]
            owed = len(self.data) // p.CHUNK - credited
            self._send(piece.replace(_ESCAPE, _LITERAL) + _CREDIT * owed)
            sent, credited = sent + len(piece), credited + owed
            before = len(self.data), self.credits
            self._receive()
            if len(self.data) > expected or self.credits * p.CHUNK > sent:
                raise LinkError(_DAMAGED)
            if (len(self.data), self.credits) != before:
                moved = heard = time.monotonic()
                if progress:
                    progress(len(self.data), expected)
            elif time.monotonic() - heard > self.timeout:
                self.check()
                heard = time.monotonic()
                if (len(self.data), self.credits) != before:
                    moved = heard
                elif heard - moved > patience:
                    raise LinkError(f"the line is sound, but the design stopped after {before[0]} of {expected} bytes")
        self.check()
        if len(self.data) != expected:
            raise LinkError(f"the design gave more than the {expected} bytes that its input makes")
        return bytes(self.data)

    def check(self) -> None:
        """Raise LinkError unless both ends have seen the same bytes, both ways."""
        self._send(_CHECK)
        # The question waits behind all that is still on its way to the board.
        deadline = time.monotonic() + self.timeout + 20 * p.BOARD_WINDOW / self.port.baudrate
        self.checking = True
        while self.checking:
            if time.monotonic() > deadline:
                raise LinkError(f"{self.port.name} stopped answering: the board lost power, or {_DAMAGED}")
            self._receive()

    def _sums(self) -> bytes:
        return self.sent_sum.to_bytes(4, "little") + self.received_sum.to_bytes(4, "little")

    def _send(self, raw: bytes) -> None:
        if raw:
            self.sent_sum = zlib.crc32(raw, self.sent_sum)
            self.port.write(raw)

    def _read(self) -> bytes:
        return self.port.read(max(1, self.port.in_waiting))

    def _receive(self) -> None:
        raw = self.unparsed + self._read()
        while raw:
            message = raw[:2]
            if message[:1] != _ESCAPE:
                message = raw.partition(_ESCAPE)[0]
                self.data += message
            elif len(raw) < 2 + p.IDENTITY_BYTES * (message == _CHECK):
                break
            elif message == _LITERAL:
                self.data += _ESCAPE
            elif message == _CREDIT:
                self.credits += 1
            elif message != _CHECK or not self.checking:
                raise LinkError(_DAMAGED)
            self.received_sum, raw = zlib.crc32(message, self.received_sum), raw[len(message) :]
            if message == _CHECK:
                if not raw.startswith(self._sums()):
                    raise LinkError(_DAMAGED)
                self.checking, raw = False, raw[p.IDENTITY_BYTES :]
        self.unparsed = raw


def _diagnosis(heard: bytes, length: int, baud: int) -> str:
    if len(heard) == length and heard.startswith(_CHECK):
        return "holds another design, or its answer was damaged: build this one with program"
    what = "gives no valid answer" if heard else "does not answer"
    return f"{what}: check that it is the board's port, and that the board holds a build for {baud:,} baud"


@contextmanager
def _opened(device: str, baud: int, timeout: float) -> Iterator[Any]:
    try:
        import serial
    except ImportError:
        raise ConvstreamError("pyserial is not installed: pip install 'convstream[boards]'") from None
    try:
        with serial.Serial(device, baud, timeout=_POLL, write_timeout=timeout, exclusive=True) as port:
            yield port
    except ConvstreamError:
        raise
    except (OSError, ValueError) as error:
        raise LinkError(f"cannot use the serial port {device}: {getattr(error, 'strerror', None) or error}") from None


def run_on_board(
    folder: Folder,
    frames: Frames,
    port: str,
    *,
    baud: int = p.BAUD,
    timeout: float = TIMEOUT,
    progress: Progress | None = None,
) -> Frames:
    """What the board on `port` gives for a batch of checked frames. Raises LinkError, never a wrong result."""
    framing, output = only_input(folder), folder.output
    check_int("baud", baud, 300, 12_000_000)
    timeout = check_rate("timeout", timeout)
    data = to_beats(frames, framing).astype("<u8").view(np.uint8)[:, : framing.port_bits // 8].tobytes()
    slowest_hz = 1e6 * min(board.mhz for board in BOARDS.values())
    patience = timeout + MOST_SILENT_FRAMES * folder.cycles_per_frame / slowest_hz + 20 * p.BOARD_WINDOW / baud
    words = np.zeros((len(frames) * output.beats, 8 * output.port_words), np.uint8)
    beats, design = words[:, : output.port_bits // 8], identity(folder)
    with _opened(port, baud, timeout) as device:
        link = Link(device, design, timeout)
        link.greet()
        beats[:] = np.frombuffer(link.exchange(data, beats.size, patience, progress), np.uint8).reshape(beats.shape)
    return from_beats(words.view("<u8"), output)
