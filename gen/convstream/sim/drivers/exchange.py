"""What passes between Python and a driver that is a program of its own."""

import subprocess
from pathlib import Path

import numpy as np

from convstream_hdl import ConvstreamError
from convstream_hdl.edge import Ports

from ..job import SINK_DISTANCE, Job, Trace


def ports_header(ports: Ports) -> str:
    """Return ports.h: the macros through which driver.cpp and model.h know a design's ports."""
    first = ports.inputs[0].markers if ports.inputs else []
    lists = {
        "INPUTS": [f"{n}, {port.prefix}, {port.framing.port_bits}" for n, port in enumerate(ports.inputs)],
        "OUTPUTS": [
            f"{n}, {port.prefix}, {port.framing.port_bits}, {f'GET({port.prefix}_tuser)' if port.tuser else 0}"
            for n, port in enumerate(ports.outputs)
        ],
        "MARKERS": [f"{pin.name}, {'TLAST' if pin.name.endswith('last') else 'TUSER'}" for pin in first],
        "FLAGS": [f"{n}, {flag.name}" for n, flag in enumerate(ports.flags)],
        "IDLE_INPUTS": [f"{pin.name}, {pin.bits}" for pin in ports.idle_pins if pin.is_input],
    }
    macros = {f"{name}(X)": " ".join(f"X({each})" for each in entries) for name, entries in lists.items()}
    macros |= {"FLAG_COUNT": str(len(ports.flags)), "SINK_DISTANCE": str(SINK_DISTANCE)}
    macros |= {f"CXXRTL_{name}": f"p_{name.replace('_', '__')}" for name in ("rst", *(pin.name for pin in ports.pins))}
    return "".join(f"#define {name} {text}\n" for name, text in macros.items())


def run_compiled(program: Path, job: Job, scratch: Path) -> Trace:
    """Run driver.cpp's `program` in the folder `scratch`, which holds the design's ROM files."""
    job.pattern.tofile(scratch / "pattern.bin")
    np.array(job.expected, np.uint64).tofile(scratch / "expected.bin")
    (np.zeros(0, np.uint8) if job.markers is None else job.markers).tofile(scratch / "markers.bin")
    for index, beats in enumerate(job.inputs):
        beats.tofile(scratch / f"input{index}.bin")
    limits = int(job.cut_short), job.reset_at, job.patience, job.linger
    ending = follow([str(program), *map(str, limits), str(job.waveform)], scratch, job)
    records = [
        np.fromfile(scratch / f"output{index}.bin", np.uint64).reshape(-1, port.framing.port_words + 1)
        for index, port in enumerate(job.ports.outputs)
    ]
    return Trace(records, *ending)


def follow(command: list[str], cwd: Path, job: Job) -> tuple[str, int, list[int], list[int]]:
    """Run a driver, passing on its progress. Return all of a Trace but the records, from the driver's last line.

    That line is `end`, the fault or `clean`, the cycles, the count of each flag, and the beats sent on each input.
    """
    ending, line, flags = None, "", len(job.ports.flags)
    with subprocess.Popen(command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        for line in process.stdout or ():
            match line.split():
                case ["progress", beats] if job.progress:
                    job.progress(int(beats), job.expected[0])
                case ["end", fault, *words]:
                    cycles, *counts = map(int, words)
                    ending = "" if fault == "clean" else fault, cycles, counts[:flags], counts[flags:]
    if process.returncode or ending is None:
        raise ConvstreamError(f"the simulator stopped with status {process.returncode}: {line.strip()}")
    return ending
