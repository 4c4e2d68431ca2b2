"""What a `Target`'s dialect and macros can say."""

import math

import numpy as np
import pytest

import polykern as pk
from polykern import targets
from polykern.backend import Dialect, Target
from polykern.targets import registry

VECTOR, INTS = pk.Array1D[pk.float32], pk.Array1D[pk.int64]
MINIMAL = """
{% macro kernel(name, parameters, group_size, body) %}
entry {{ name }}({{ parameters | join(", ", "declaration") }}) groups {{ group_size }}
{{ body }}
{% endmacro %}
{% macro id(kind, dimension) %}{{ kind }}({{ dimension }}){% endmacro %}
"""


@pytest.fixture
def install(monkeypatch):
    def install(template=MINIMAL, **dialect):
        target = Target(
            contract_version=1, extension=".x", template=template, dialect=Dialect(**dialect)
        )
        monkeypatch.setattr(registry, "entry_points", lambda group: {"other": []})
        monkeypatch.setattr(registry, "load_target", lambda name: target)

    return install


@pk.kernel(group_size=(2, 8))
def blend(x, n):
    """Blends."""
    tile = pk.shared(8, x.dtype)
    _, j = pk.local_id()
    tile[j] = 2 * math.exp(x[j] + 1) * math.sqrt(x[0] + x[1])
    n[j] = min(n[0], n[1] + 1) + 5_000_000_000
    x[j] = tile[0]


def test_a_dialect_spells_types_and_functions(install):
    install(
        types={"int64": "long"},
        long_suffix="L",
        spaces={"global": "far"},
        shared="near",
        restrict="alone",
        function="std::{name}",
        functions={"exp.float32": "1 + expm1({0})", "min": "least({0}, {1})"},
    )
    text = blend.source("other", VECTOR, INTS)
    assert "// Blends.\nentry blend(far float* alone x, far long* alone n) groups (8, 2, 1)" in text
    assert "near float tile[8];" in text
    assert "const int j = local_id(0);" in text
    assert "2.0f * (1 + expm1((x[j] + 1.0f))) * std::sqrt(x[0] + x[1]);" in text
    assert "least(n[0], n[1] + 1) + 5000000000L;" in text


def test_only_the_contracts_macros_count(install):
    extra = """
        {% macro file() %}lost{% endmacro %}
        {% macro prologue(dtypes) %}#use {{ dtypes | join(" ") }}{% endmacro %}
    """
    install(MINIMAL + extra)
    assert "\n#use float32 int32 int64\n" in blend.source("other", VECTOR, INTS)


@pytest.mark.parametrize(
    ("widths", "message"),
    [
        ((32, 32), "has `subgroup_widths`, but its template has no macro `subgroup_id`"),
        ((32, 16), r"`subgroup_widths` is \(32, 16\), and must be"),
        ((4, 32), "each one of 8, 16, 32, 64"),
        (32, "`subgroup_widths` is 32"),
    ],
)
def test_subgroups_need_their_widths_and_macros(install, widths, message):
    install(subgroup_widths=widths)
    with pytest.raises(pk.Error, match=message):
        blend.source("other", VECTOR, INTS)


def waits(x):
    x[0] = 1
    pk.barrier()


def adds(x):
    pk.atomic_add(x, 0, 1)


def widens(x):
    x[0] = np.float64(x[0]) * 0.1


def errs(x):
    x[0] = math.erf(x[0])


@pytest.mark.parametrize(
    ("function", "need", "line"),
    [
        (waits, "barriers", "pk.barrier()"),
        (adds, "atomics", "pk.atomic_add"),
        (widens, "float64", "np.float64"),
        (errs, "erf", "math.erf"),
    ],
)
def test_what_it_lacks_is_refused_at_the_users_line(install, function, need, line):
    install(lacks=["float64", "erf"])
    with pytest.raises(pk.UnsupportedError, match=f"the target 'other' has no {need}\n") as raised:
        pk.kernel(function).source("other", VECTOR)
    assert line in raised.value.span.text


@pk.kernel(group_size=4)
def gathers(x, places):
    x[pk.local_id()] = x[places[0]]


def test_a_target_with_no_atomics_can_report_a_fault(install, monkeypatch):
    monkeypatch.setenv("POLYKERN_CHECK", "1")
    install()
    assert "fault[0] = check;" in gathers.source("other", VECTOR, INTS)


def fences(x):
    pk.fence()


def prints(x):
    print("50%", x[0])


def loads(x):
    x[1] = pk.atomic_load(x, 0)


def stores(x):
    pk.atomic_store(x, 0, 2)


ATOMIC = "{% macro atomic(kind) %}narrow_{{ kind }}{% endmacro %}"
NEWER = """
{% macro atomic64(kind, dtype) %}{{ kind }}_{{ dtype }}{% endmacro %}
{% macro atomic_load(address) %}load({{ address }}){% endmacro %}
{% macro atomic_store(address, operands) %}store({{ address }}, {{ operands[0] }}){% endmacro %}
{% macro fence() %}flush();{% endmacro %}
{% macro print(format, arguments) %}say({{ format }}, {{ arguments | join(", ") }});{% endmacro %}
"""


@pytest.mark.parametrize(
    ("function", "array", "need", "written"),
    [
        (adds, INTS, "64-bit atomics", "add_int64;"),
        (loads, VECTOR, "atomic loads and stores", "= load(&x[0]);"),
        (stores, VECTOR, "atomic loads and stores", "store(&x[0], 2.0f);"),
        (fences, VECTOR, "fences", "flush();"),
        (prints, VECTOR, "printing", 'say("50%% %.7g%s\\n", x[0], is_whole_float32(x[0])'),
    ],
)
def test_no_macro_is_called_for_more_than_it_promised(install, function, array, need, written):
    install(MINIMAL + ATOMIC)
    with pytest.raises(pk.UnsupportedError, match=f"the target 'other' has no {need}\n"):
        pk.kernel(function).source("other", array)
    install(MINIMAL + ATOMIC + NEWER)
    assert written in pk.kernel(function).source("other", array)


@pytest.mark.parametrize(
    ("details", "message"),
    [
        ({"template": ""}, "the template of the target 'other' has no macro `kernel`"),
        ({"template": "{% macro"}, "the template of the target 'other' is faulty: TemplateSyntax"),
        (
            {"template": MINIMAL.replace("{{ kind }}", "{{ sort }}")},
            "the macro `id` of the target 'other' is faulty: UndefinedError: 'sort'",
        ),
        ({"emulated": ["sin"]}, "the dialect of the target 'other' .*no `sin` .* only cbrt, erf"),
        ({"types": {"int": "long"}}, "the dialect of the target 'other' is faulty: .*'int'"),
        ({"functions": {"sine": "s({0})"}}, "the dialect of the target 'other' .*'sine'"),
        ({"functions": {"sin": "s({1})"}}, "the dialect of the target 'other' .*IndexError"),
    ],
)
def test_a_fault_is_blamed_on_the_target(install, details, message):
    install(**details)
    with pytest.raises(pk.Error, match=message):
        blend.source("other", VECTOR, INTS)


def test_its_identity_covers_the_template_and_the_dialect(install):
    identities = set()
    changes = [{"template": MINIMAL + " "}, {"shared": "near"}, {"reserved": {"x"}}]
    changes += [{"emulated": ["erf"]}, {"braced_returns": False}]
    for details in ({}, *changes):
        install(**details)
        identities.add(targets.identity("other"))
    assert len(identities) == 1 + len(changes)


def test_an_emulated_function_serves_float32_where_it_is_lacking(install):
    install(lacks=["erf"], emulated=["erf"])
    text = pk.kernel(errs).source("other", VECTOR)
    assert "erfc_tail" in text and "__builtin_erf" not in text
    with pytest.raises(pk.UnsupportedError, match="the target 'other' has no erf\n"):
        pk.kernel(errs).source("other", pk.Array1D[pk.float64])


def test_native_code_gives_a_tuple_only_with_braced_returns(install):
    install()

    @pk.native(other="return {{x}, {x}};")
    def twice(x: pk.float32) -> tuple[pk.float32, pk.float32]:
        return x, x

    def unpacks(x):
        x[0], x[1] = twice(x[2])

    assert "return {x, x};" in pk.kernel(unpacks).source("other", VECTOR)
    install(braced_returns=False)
    with pytest.raises(pk.UnsupportedError, match="no way to write the tuple"):
        pk.kernel(unpacks).source("other", VECTOR)
