"""A board top level in a Verilog simulator, behind a pseudo-terminal. The bench has its own UART and its own time."""

import os
import select
import subprocess
import threading
import tty
from contextlib import contextmanager

BENCH = """\
`timescale 1ns / 1ps
module bench;
  localparam real BIT = {bit_ns};
  reg clk = 0, core_clk = 0, rx = 1;
  wire tx;
  reg [7:0] heard;
  integer slot, n, m;
  {instance};
  always #({clock_ns} / 2.0) clk = ~clk;
  always #({clock_ns} / 2.0 / {speedup}) core_clk = ~core_clk;

  // Each number on stdin is a byte to send, or 256 for a byte's time of silence, or 257 to ask for a full stop.
  initial begin
    #(50 * BIT);
    while ($fscanf(32'h8000_0000, "%d", slot) == 1) begin
      if (slot == 257) begin
        $display(".");
        $fflush;
      end else for (n = 0; n < 10; n = n + 1) begin
        rx = slot == 256 || n == 9 || n > 0 && slot[n - 1];
        #BIT;
      end
    end
    $finish;
  end

  always @(negedge tx) if ($time > 40 * BIT) begin
    #(1.5 * BIT);
    for (m = 0; m < 8; m = m + 1) begin
      heard[m] = tx;
      #BIT;
    end
    $display("%0d", heard);
  end
endmodule
"""
SKEW = 1.02
"""The host's bits are this much longer than the board's."""


def compile_board(folder, files, instance, *, mhz, baud, simulator, speedup=1.37):
    """The command that runs the bench around `instance`, which has the wires clk, core_clk, rx and tx."""
    bench = BENCH.format(bit_ns=SKEW * 1e9 / baud, clock_ns=1e3 / mhz, speedup=speedup, instance=instance)
    folder.mkdir(exist_ok=True)
    files = {"bench.v": bench.encode()} | files
    for name, content in files.items():
        (folder / name).write_bytes(content)
    sources = [name for name in files if name.endswith(".v")]
    if simulator == "icarus":
        subprocess.run(["iverilog", "-g2012", "-s", "bench", "-o", "bench.vvp", *sources], cwd=folder, check=True)
        return ["vvp", "-n", str(folder / "bench.vvp")], folder
    options = ["--binary", "--timing", "-Wno-fatal", "-Wno-lint", "-MAKEFLAGS", "OPT_GLOBAL=-O0 OPT_FAST=-O1"]
    subprocess.run(["verilator", *options, "--top", "bench", *sources], cwd=folder, check=True, capture_output=True)
    return [str(folder / "obj_dir" / "Vbench")], folder


class Wire:
    """One direction of the cable. `faults` maps the number of a byte to a function that gives bytes in its place."""

    def __init__(self):
        self.restart()

    def restart(self, faults=None):
        self.faults, self.count = faults or {}, 0

    def carry(self, data):
        carried = []
        for byte in data:
            carried += self.faults[self.count](byte) if self.count in self.faults else [byte]
            self.count += 1
        return bytes(carried)


class Board:
    def __init__(self, port):
        self.port, self.to_board, self.to_host = port, Wire(), Wire()
        self.slots = 0


@contextmanager
def plugged_in(command, folder):
    """A Board, whose `port` is a device for the host's code."""
    master, slave = os.openpty()
    tty.setraw(slave)
    board, stop = Board(os.ttyname(slave)), threading.Event()

    def shuttle(simulator):
        while not stop.is_set():
            sending = board.to_board.carry(os.read(master, 32)) if select.select([master], [], [], 0.001)[0] else b""
            slots = list(sending) or [256] * 16
            simulator.stdin.write(" ".join(map(str, [*slots, 257])) + "\n")
            simulator.stdin.flush()
            heard = []
            while (line := simulator.stdout.readline().strip()) != ".":
                heard.append(int(line))
            os.write(master, board.to_host.carry(heard))
            board.slots += len(slots)

    with subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as simulator:
        thread = threading.Thread(target=shuttle, args=[simulator], daemon=True)
        thread.start()
        try:
            yield board
        finally:
            stop.set()
            thread.join()
            simulator.kill()
            os.close(master)
            os.close(slave)
