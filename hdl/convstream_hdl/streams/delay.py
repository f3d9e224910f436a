"""Delay lines that move when told to."""

from amaranth import Cat, Module, Signal, Value

from ..cells import Family, Ram
from ..cost import Logic, Memory, Parts
from .loops import Loops

MOST_REGISTERS = 4
"""A longer delay goes into a RAM."""


def delay_parts(bits: int, count: int, gap: int) -> Parts:
    """Yield what a `delay_line` is made of, for a value of so many `bits`."""
    if gap <= MOST_REGISTERS:
        yield Logic.REGISTER, bits * (count - 1) * gap
    elif count > 1:
        yield Memory("delay lines", bits * (count - 1), gap - 1)
        yield Logic.COUNTER, 1.5 * gap.bit_length()  # the read address, and a copy of it for writing


def delay_line(m: Module, name: str, newest: Value, count: int, gap: int, shift: Value, family: Family) -> list[Value]:
    """Return `count` copies of the value `newest`, `gap` shifts apart, the oldest first. They move on `shift`."""
    if count == 1:
        return [newest]
    older = Signal(len(newest) * (count - 1), name=name)
    entering: Value = Cat(older[len(newest) :], newest)
    if gap <= MOST_REGISTERS:
        for _ in range(gap):
            held = Signal(len(older), name=f"{name}_delay", reset_less=True)
            with m.If(shift):
                m.d.sync += held.eq(entering)
            entering = held
        m.d.comb += older.eq(entering)
    else:
        # Each word is written just behind the read address, and comes round gap - 2 shifts later.
        m.submodules[f"{name}_ram"] = ram = Ram(width=len(older), depth=gap - 1, family=family)
        m.submodules[f"{name}_address"] = loops = Loops({"address": gap - 1}, shift)
        m.d.comb += [ram.r_en.eq(shift), ram.r_addr.eq(loops.index("address")), older.eq(ram.r_data)]
        m.d.comb += [ram.w_en.eq(shift), ram.w_data.eq(entering)]
        behind = Signal.like(ram.w_addr, init=gap - 2)
        with m.If(shift):
            m.d.sync += behind.eq(ram.r_addr)
        m.d.comb += ram.w_addr.eq(behind)
    return [*(older.word_select(n, len(newest)) for n in range(count - 1)), newest]


def _loop_gaps(gap: int) -> list[int]:
    """A delay as a register, a RAM and a register, or as registers alone if it is short."""
    return [1, gap - 2, 1] if gap > MOST_REGISTERS else [gap]


def loop_parts(bits: int, gap: int) -> Parts:
    """What a `loop_delay` of a value of so many bits is made of."""
    for part in _loop_gaps(gap):
        yield from delay_parts(bits, 2, part)


def loop_delay(m: Module, name: str, value: Value, gap: int, shift: Value, family: Family) -> Value:
    """`value` as it was `gap` shifts ago. Any RAM has a register on each side, as it may lie far from the adders."""
    for index, part in enumerate(_loop_gaps(gap)):
        value, _ = delay_line(m, f"{name}{index}", value, 2, part, shift, family)
    return value
