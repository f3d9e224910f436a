"""A generated folder inside the serial shell."""

import hashlib
import json

from convstream_boards.shell import SerialLink, Shell, protocol
from convstream_hdl import ConvstreamError, Framing

from ..emit.manifest import Folder
from ..emit.overwrite import digest
from ..emit.verilog import convert


def only_input(folder: Folder) -> Framing:
    if folder.input is None or folder.side_inputs:
        raise ConvstreamError(
            f"the serial link feeds one input stream, but this design has {len(folder.ports.inputs)}: "
            "use it in a top level of your own"
        )
    return folder.input


def identity(folder: Folder) -> bytes:
    """Changes with the Verilog, the weights, the layout of the streams and the protocol."""
    contents = {name: digest(content) for name, content in folder.read("files", "data_files").items()}
    facts = [protocol.VERSION, contents, folder.manifest["input"], folder.manifest["output"]]
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).digest()[: protocol.IDENTITY_BYTES]


def shell_name(folder: Folder) -> str:
    return f"{folder.top}_shell"


def wrapped_sources(folder: Folder, bit_cycles: int) -> dict[str, bytes]:
    """The folder's sources, and the module `shell_name` with the ports clk, rst, rx and tx."""
    framing = only_input(folder)
    link = SerialLink(
        in_bytes=framing.port_bits // 8,
        out_bytes=folder.output.port_bits // 8,
        identity=identity(folder),
        bit_cycles=bit_cycles,
    )
    verilog, _ = convert(Shell(folder.top, link, framing.beats if folder.tuser else None), shell_name(folder))
    return folder.read("files", "data_files") | {f"{shell_name(folder)}.v": verilog.encode()}
