"""The bytes on the serial line, as the shell and the host both know them.

Each way, the line carries the bytes of `tdata`, low byte first. ESCAPE and the code after it are a message:

    LITERAL  either way     a data byte that equals ESCAPE
    CREDIT   either way     the sender has dealt with CHUNK data bytes, and has room for as many more
    RESET    to the board   start afresh
    CHECK    either way     asks for the checksums; the board's answer has them in its next 8 bytes

The checksums are CRC-32s, as zlib's, of every byte on the line since RESET: towards the board, then from it. An
answer's own 8 bytes do not count. Each starts from half of the design's identity, so only that design gives them.
"""

from convstream_hdl.params import Framing

VERSION = 1
BAUD = 1_000_000

ESCAPE = 0xD7
LITERAL, CREDIT, RESET, CHECK = range(4)

CHUNK = 128
BOARD_WINDOW = 512
"""Data bytes that the host may send ahead of the board's credits: one block RAM on any chip."""
HOST_WINDOW = 1024
"""The same for the board. Even if every byte is escaped, they fit an operating system's buffer."""
IDENTITY_BYTES = 8


def link_frame_rate(source: Framing, result: Framing, baud: int = BAUD) -> float:
    """The most frames a second that the line carries, for a design with these input and output streams.

    A byte takes ten bits. One in 256 is escaped, and each CHUNK going one way brings a credit of two bytes the other.
    """
    sizes = [framing.beats * framing.port_bits // 8 for framing in (source, result)]
    return baud / 10 / (max(sizes) * (1 + 1 / 256) + min(sizes) * 2 / CHUNK)


def seeds(identity: bytes) -> tuple[int, int]:
    """Where the two checksums start."""
    return int.from_bytes(identity[:4], "little"), int.from_bytes(identity[4:IDENTITY_BYTES], "little")
