"""The host's end of the serial protocol."""

import time
import zlib
from typing import Any

from convstream_boards.shell import protocol as p
from convstream_hdl.errors import ConvstreamError

from ..sim.job import Progress

_ESCAPE = bytes([p.ESCAPE])
_LITERAL, _CREDIT, _RESET, _CHECK = (bytes([p.ESCAPE, code]) for code in (p.LITERAL, p.CREDIT, p.RESET, p.CHECK))
_DAMAGED = "bytes were lost or changed on the serial line, so there is no result: run again, or build for a lower baud"
_NO_REPLAY = "this bitstream cannot replay a frame, or the line lost bytes: build it again, which says whether it can"
BITS_TO_DRAIN = 20 * p.BOARD_WINDOW
"""What may still be on its way to the board: a window of bytes, each of ten bits and perhaps escaped."""


class LinkError(ConvstreamError):
    """The board did not answer as the design should."""


class Link:
    """One session with a board, on an open pyserial port. `timeout` is the seconds that an answer may take."""

    def __init__(self, port: Any, identity: bytes, timeout: float) -> None:
        self.port, self.timeout = port, timeout
        self.sent_sum, self.received_sum = p.seeds(identity)
        self.unparsed, self.data = b"", bytearray()
        """The start of a message whose end has yet to come, and all the data bytes from the board."""
        self.sent = self.credits = self.credited = 0
        """The data bytes sent, the credits that the board gave for them, and the credits that it was given."""
        self.checking = False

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
        first, earlier = self.sent, len(self.data)
        expected += earlier
        moved = heard = time.monotonic()
        while self.sent - first < len(data) or len(self.data) < expected:
            piece = data[self.sent - first : self.credits * p.CHUNK + p.BOARD_WINDOW - first]
            owed = len(self.data) // p.CHUNK - self.credited
            self._send(piece.replace(_ESCAPE, _LITERAL) + _CREDIT * owed)
            self.sent, self.credited = self.sent + len(piece), self.credited + owed
            before = len(self.data), self.credits
            self._receive()
            if len(self.data) > expected or self.credits * p.CHUNK > self.sent:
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
        return bytes(self.data[earlier:])

    def replay(self, frames: int, patience: float) -> tuple[int, int]:
        """Have the board run the one frame that it was sent `frames` more times. Returns its cycles and its sum."""
        digits = (int(digit, 16) << 4 | p.DIGIT for digit in f"{frames - 1:0{p.REPEAT_BITS // 4}x}")
        self._send(b"".join(bytes([p.ESCAPE, code]) for code in digits))
        try:
            self.check()  # a board that cannot replay takes the digits for questions, and its answers spoil this one
        except LinkError:
            raise LinkError(_NO_REPLAY) from None
        self._send(bytes([p.ESCAPE, p.REPLAY]))
        report = int.from_bytes(self.exchange(b"", p.REPORT_BITS // 8, patience), "little")
        return report % (1 << p.CYCLE_BITS), report >> p.CYCLE_BITS

    def check(self) -> None:
        """Raise LinkError unless both ends have seen the same bytes, both ways."""
        self._send(_CHECK)
        # The question waits behind all that is still on its way to the board.
        deadline = time.monotonic() + self.timeout + BITS_TO_DRAIN / self.port.baudrate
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
        """Read what has come, and sort it into data, credits and the answer to a check."""
        raw = self.unparsed + self._read()
        while raw:
            message = raw[:2]
            if message[:1] != _ESCAPE:
                message = raw.partition(_ESCAPE)[0]
                self.data += message
            elif len(raw) < 2 + (p.IDENTITY_BYTES if message == _CHECK else 0):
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
