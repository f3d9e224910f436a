"""The bytes on the serial line, as the shell and the host both know them.

Each way, the line carries the bytes of `tdata`, low byte first. A design with several outputs sends each beat as a
byte with its output's number, and then as many bytes as the widest output has.

ESCAPE and the code after it are a message:

    LITERAL  either way     a data byte that equals ESCAPE
    CREDIT   either way     the sender has dealt with CHUNK data bytes, and has room for as many more
    RESET    to the board   start afresh
    CHECK    either way     asks for the checksums; the board's answer has them in its next 8 bytes
    DIGIT    to the board   the next four bits of a number, the top ones first. They are the code's top four bits
    REPLAY   to the board   replay the one frame that was sent since RESET, that number of times and once more

The checksums are CRC-32s, as zlib's, of every byte on the line since RESET: towards the board, then from it. An
answer's own 8 bytes do not count. Each starts from half of the design's identity, so only that design gives them.

After a replay the board sends two numbers as data: CYCLE_BITS of the cycles that it took, and SUM_BITS of the sum of
its output beats, each folded to that width by exclusive or. A board that cannot replay reads only the low two bits
of a code, and so answers DIGIT and REPLAY as it does CHECK.
"""

from collections.abc import Sequence

from convstream_hdl.params import Framing

VERSION = 1
"""Is part of every identity, so a new version would cut off all bitstreams that exist."""
BAUD = 1_000_000
"""The default rate, at which a bit takes a whole number of cycles on every board."""

ESCAPE = 0xD7
"""The byte that starts a message."""
LITERAL, CREDIT, RESET, CHECK = range(4)
DIGIT, REPLAY = 0b0111, 0b1011
"""The codes of the messages. The last two end in the two bits of CHECK."""

CHUNK = 128
"""The data bytes that one credit stands for."""
BOARD_WINDOW = 512
"""Data bytes that the host may send ahead of the board's credits: one block RAM on any chip."""
HOST_WINDOW = 1024
"""The same for the board. Even if every byte is escaped, they fit an operating system's buffer."""
IDENTITY_BYTES = 8
"""A design's identity is a hash of this many bytes, which seeds the two checksums."""
REPEAT_BITS = 24
"""The width of the number that DIGIT messages give."""
CYCLE_BITS = 32
SUM_BITS = 24
REPORT_BITS = CYCLE_BITS + SUM_BITS
"""The report on a replay holds the cycles in its low bits, and the sum above them."""


def output_bytes(outputs: Sequence[Framing], tagged: bool = False) -> int:
    """The bytes that a beat of any of a design's outputs takes on the line. An engine's is always `tagged`."""
    return max(framing.port_bits for framing in outputs) // 8 + (tagged or len(outputs) > 1)


def link_frame_rate(source: Framing, outputs: Sequence[Framing], baud: int = BAUD, tagged: bool = False) -> float:
    """The most frames a second that the line carries, for a design with these input and output streams.

    A byte takes ten bits. One in 256 is escaped, and each CHUNK going one way brings a credit of two bytes the other.
    """
    sizes = (
        source.beats * source.port_bits // 8,
        sum(framing.beats for framing in outputs) * output_bytes(outputs, tagged),
    )
    return baud / 10 / (max(sizes) * (1 + 1 / 256) + min(sizes) * 2 / CHUNK)


def seeds(identity: bytes) -> tuple[int, int]:
    """Where the two checksums start."""
    return int.from_bytes(identity[:4], "little"), int.from_bytes(identity[4:IDENTITY_BYTES], "little")
