"""The seeded run against Python, and planted faults in the analysis that it must catch."""

import re
from unittest import mock

import pytest

from polykern.transpiler.analysis import integers
from polykern.transpiler.analysis.integers import execution, launch, ownership, states
from polykern.transpiler.conditions import Applied
from polykern.transpiler.frontend.aliasing import settling
from polykern.transpiler.frontend.control import loops
from polykern.transpiler.passes.narrowing import widths
from tests.end_to_end.fuzz import campaign, meaning
from tests.end_to_end.fuzz.differential import Failure, Tally
from tests.end_to_end.fuzz.test_quick import assert_clean
from tests.support.random_kernels.accesses import BOUNDS
from tests.support.random_kernels.programs import Program
from tests.support.random_kernels.writer import numbered

pytestmark = pytest.mark.needs("gcc", "sanitizers")

KERNELS = [numbered(BOUNDS, number) for number in range(60)]
OVERRUN = "the address sanitizer has a finding"


def id_one_lower(right, self, size):
    return right(self, size if size.value else size - 1)


def guard_made_strict(right, name, a, b):
    def stricter(facts):
        return facts and tuple(fact._replace(form=fact.form - 1) for fact in facts)

    truth = right(name, a, b)
    if name in ("eq", "ne"):
        return truth
    return truth._replace(if_true=stricter(truth.if_true), if_false=stricter(truth.if_false))


def loop_one_shorter(right, self, statement, start, stop, step, **state):
    return right(self, statement, start, stop - 1, step, **state)


def conditions_one_weaker(right, proofs):
    return tuple(Applied("add", (condition, 1)) for condition in right(proofs))


def width_one_bit_more(right, value, type):
    return tuple(goal + (1 << 31) for goal in right(value, type))


def one_work_item(right, self):
    return right(self) or []


# Each stands in for a function, and has words that its report must have.
PLANTED = {
    id_one_lower: (launch.LaunchValues, "_below", OVERRUN),
    guard_made_strict: (states, "comparison", OVERRUN),
    loop_one_shorter: (execution.Execution, "_for", OVERRUN),
    conditions_one_weaker: (integers, "conditions_of", OVERRUN),
    width_one_bit_more: (widths, "within", "differ"),
    one_work_item: (ownership._Meeting, "refute", "is not atomic"),
}


def near_32_bits() -> list:
    """Those with no loop, since a counter that is too narrow may never reach its end."""
    kernels = (numbered(BOUNDS, number) for number in range(500))
    return [k for k in kernels if "+ 21474836" in k.text and not re.search("for |while ", k.text)]


def is_caught(fault) -> bool:
    owner, name, words = PLANTED[fault]
    right = getattr(owner, name)
    kernels = near_32_bits() if owner is widths else KERNELS
    with mock.patch.object(owner, name, lambda *given, **more: fault(right, *given, **more)):
        for start in range(0, len(kernels), 5):
            tally = meaning.compare(kernels[start : start + 5], {"default-plain": 1})
            if any(words in failure.report for failure in tally.failures):
                return True
    return False


def missed() -> list[str]:
    return [fault.__name__ for fault in PLANTED if not is_caught(fault)]


def sanitized(tmp_path, job, *arguments):
    with campaign.sanitizing(tmp_path, ["bounds:default"]):
        result = campaign.apart(tmp_path, job, *arguments)
    assert_clean(Tally(failures=[result] if isinstance(result, Failure) else []))
    return result


def test_launches_do_what_python_does(tmp_path):
    tally = sanitized(tmp_path, meaning.compare, KERNELS, campaign.BOUNDS_PERIODS)
    assert_clean(tally)
    counts = tally.counts
    assert all(counts[f"bounds:{name}"] for name in campaign.BOUNDS_PERIODS)
    assert counts["launches"] / 2 > counts["launches that must raise"] > 100 < counts["edges"]
    assert counts["refusals"] < counts["launches"] / 20


def newer(style: str, count: int) -> list:
    return [numbered(campaign.STYLES[style], number) for number in range(count)]


@pytest.mark.parametrize("style", ["ordinary", "vectors"])
def test_the_rest_of_the_language_does_what_python_does(style):
    tally = meaning.compare(newer(style, 10), {"default-plain": 1})
    assert_clean(tally)
    spared = ("launches that must raise", "launches that overflow", "refusals")
    assert tally.counts["launches"] / 2 > sum(tally.counts[name] for name in spared)


@pytest.mark.parametrize(
    ("style", "words", "owner", "name", "fault"),
    [
        ("ordinary", r"break\n +else:", loops, "flag", lambda: None),  # an `else` always runs
        (
            "vectors",
            r"a\d+ = (a\d+)\n",
            settling,
            "settle",
            lambda frame: True,
        ),  # names share nothing
    ],
)
def test_a_fault_in_the_front_end_is_caught(style, words, owner, name, fault):
    kernels = (kernel for kernel in newer(style, 300) if re.search(words, kernel.text))
    with mock.patch.object(owner, name, fault):
        tallies = (meaning.compare([kernel], {"default-plain": 1}) for kernel in kernels)
        assert any("differ" in failure.report for tally in tallies for failure in tally.failures)


def test_each_planted_fault_is_caught(tmp_path):
    assert sanitized(tmp_path, missed) == []


@pytest.mark.parametrize(
    ("body", "huge"),
    [
        ("if i > 9:\n        assert x.ndim == 2", 2),  # is refused, though it never runs
        ("out[i] = x[i] + i * 2147483648", 1 << 40),  # is exact, where Python's int does not fit
    ],
)
def test_the_oracle_allows_what_the_manual_does(body, huge):
    text = f"@pk.kernel\ndef kernel(x, out, huge):\n    i = pk.global_id()\n    {body}\n"
    arrays = [{"type": name, "shape": [3], "layout": "contiguous"} for name in ("int32", "int64")]
    program = Program(text, [*arrays, huge], {"ndrange": [3]})
    tally = meaning.compare([program], {"default-plain": 1}, explore=False)
    assert_clean(tally)
    assert tally.counts["launches"] == 1
