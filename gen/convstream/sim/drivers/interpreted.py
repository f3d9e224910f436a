"""The driver for Amaranth's simulator, which needs no compiler. It runs the design, not its Verilog."""

from contextlib import nullcontext
from itertools import count
from typing import Any

import numpy as np
from amaranth import ClockDomain, Const, Module
from amaranth.sim import Simulator

from convstream_hdl.params.packing import row_integers

from ...emit.manifest import Folder
from ...emit.top import SimulatedTop
from ..job import Job, Sink, Source, Trace


def drive(folder: Folder, job: Job) -> Trace:
    design = folder.current_design()
    m = Module()
    domain: Any = ClockDomain("sync")
    m.domains.sync = domain
    m.submodules.top = top = SimulatedTop(design)

    def pin(prefix: str, name: str) -> Any:
        return getattr(top, f"{prefix}_t{name}")

    inputs = {port: row_integers(beats) for port, beats in zip(folder.input_ports, job.inputs, strict=True)}
    words = folder.output.port_words
    watched = [pin("m_axis", name) for name in ("valid", "data", "last")]
    watched += [pin("m_axis", "user"), top.short_frame, top.long_frame] if design.tuser else [Const(0)] * 3
    watched += [pin(port, "ready") for port in inputs]
    traces = []

    async def run(ctx: Any, until: int) -> Trace:
        sources, sink = {port: Source(beats) for port, beats in inputs.items()}, Sink()
        records: list[int] = []
        moved = short_frames = long_frames = 0
        for cycle in range(until) if until else count():
            done = len(records) >= job.expected and all(source.done for source in sources.values())
            waited = cycle - moved > (job.linger if done else job.patience)
            if sink.unstable or (not until and (len(records) > job.expected or waited or (done and not inputs))):
                break
            choice = int(job.pattern[cycle % len(job.pattern)])
            for bit, (port, source) in enumerate(sources.items(), 1):
                if source.offers(bool(choice >> bit & 1)):
                    beat = source.beats[source.sent]
                    ctx.set(pin(port, "data"), ~beat if until else beat)
                    if job.starts is not None and port == "s_axis":
                        ctx.set(pin(port, "user"), int(job.starts[source.sent]))
                ctx.set(pin(port, "valid"), source.valid)
            ctx.set(pin("m_axis", "ready"), choice & 1)
            _, _, valid, data, last, user, short, long, *readies = await ctx.tick().sample(*watched)
            short_frames, long_frames = short_frames + short, long_frames + long
            for source, ready in zip(sources.values(), readies, strict=True):
                if source.moves(ready):
                    moved = cycle
            if sink.moves(valid, bool(choice & 1), (data, last, user)):
                records.append(data | 4 * cycle + 2 * user + last << 64 * words)
                moved = cycle
            if job.progress and cycle % 512 == 0 and not until:
                job.progress(len(records), job.expected)
        packed = b"".join(record.to_bytes(8 * words + 8, "little") for record in records)
        table, sent = np.frombuffer(packed, np.uint64).reshape(-1, words + 1), [s.sent for s in sources.values()]
        return Trace(table, "unstable" * sink.unstable, cycle, (short_frames, long_frames), sent)

    async def bench(ctx: Any) -> None:
        if job.reset_at:
            await run(ctx, job.reset_at)
            ctx.set(domain.rst, 1)
            await ctx.tick()
            ctx.set(domain.rst, 0)
        traces.append(await run(ctx, 0))

    simulator = Simulator(m)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    with simulator.write_vcd(str(job.waveform)) if job.waveform else nullcontext():
        simulator.run()
    return traces[0]
