"""The instructions at which threads meet.

Lanes meet when all of a mask that have not exited come to one opcode, though not always at one
place. A matrix instruction would be a `_meeting` for each register of its fragments.
"""

from tests.emulators.ptx.instructions.integers import combined
from tests.emulators.ptx.table import BITS, INTEGERS, UNTYPED, meaning, stored


def _meeting(op, mask: str, offer: str, then: str, *variant: str) -> str:
    """`then` sees what each lane offered in `offers`, and the mask of those that came in `met`."""
    op.require("sync")
    operation = ".".join((op.name, *variant, *op.types))
    gather = f'emulator_gather("{operation}", (u32){mask}, {offer}, offers)'
    return f"{{ u64 offers[WARP_SIZE]; const u32 met = {gather}; {then} }}"


def _with_predicate(d) -> tuple[str, str]:
    return d if isinstance(d, tuple) else (d, "sink")


@meaning("shfl", BITS)
def _(op, d, a, operand, limits, mask):
    mode, (d, in_range) = op.require("up", "down", "bfly", "idx"), _with_predicate(d)
    then = (
        f"const int source = shuffle_source({mode.upper()}, {operand}, {limits}); "
        f"{d} = offers[source < 0 ? emulator_lane : source]; {in_range} = source >= 0;"
    )
    return _meeting(op, mask, f"(u32){a}", then, mode)


@meaning("vote", ("b32", "pred"))
def _(op, d, a, mask):
    results = {"ballot": "ayes", "all": "ayes == met", "any": "ayes", "uni": "!ayes || ayes == met"}
    mode = op.require(*results)
    then = f"const u32 ayes = matching(offers, met, 1); {d} = {results[mode]};"
    return _meeting(op, mask, f"(pred){a}", then, mode)


@meaning("match", BITS)
def _(op, d, a, mask):
    mode, (d, all_match) = op.require("any", "all"), _with_predicate(d)
    result = "same" if mode == "any" else "same == met ? met : 0"
    then = (
        "const u32 same = matching(offers, met, offers[emulator_lane]); "
        f"{d} = {result}; {all_match} = same == met;"
    )
    return _meeting(op, mask, f"({op.type}){a}", then, mode)


@meaning("redux", INTEGERS)
def _(op, d, a, mask):
    name = op.require("add", "min", "max", "and", "or", "xor")
    step = combined(name, op.type, "total", "offers[__builtin_ctz(rest)]")
    then = (
        f"{stored(op.type)} total = offers[__builtin_ctz(met)]; "
        f"for (u32 rest = met; rest &= rest - 1;) total = {step}; {d} = total;"
    )
    return _meeting(op, mask, a, then, name)


@meaning("activemask", BITS)
def _(op, d):
    """Nothing promises that lanes run together, and here none do."""
    return f"{d} = 1u << emulator_lane;"


def _block_barrier(op) -> str:
    """One that is aligned must be the same instruction in every thread."""
    op.take("cta")
    return "emulator_barrier();" if op.take("aligned") or op.name == "bar" else "any_barrier();"


@meaning("bar barrier", UNTYPED)
def _(op, mask_or_number):
    if op.take("warp"):
        return _meeting(op, mask_or_number, "0", "")
    op.require("sync")
    return _block_barrier(op)


@meaning("bar barrier", ("u32", "pred"))
def _(op, d, number, a):
    op.require("red")
    results = {"popc": "block_ayes", "or": "block_ayes", "and": "block_ayes == block_threads()"}
    result, wait = results[op.require(*results)], _block_barrier(op)
    return f"block_ayes = 0; {wait} block_ayes += (pred){a}; {wait} {d} = {result}; {wait}"
