"""Records with fields that are arrays."""

import numpy as np
import pytest

import polykern as pk
from tests.api.contract.support import kernel_of, on_both
from tests.api.small_arrays.test_rows import agree

POINT = [("x", "f8"), ("y", "f8", 2)]
FIELDS = [("position", "f8", 3), ("tag", "u1"), ("m", "f8", (2, 3)), ("corners", POINT, 2)]
PARTICLE = np.dtype(FIELDS, align=True)

BODIES = [
    "out[i] = p[i].position * 2 + p[i]['m'][1] + p.position[1 - i] + p['m'][i, 0, ::-1]",
    "p[i].position += 0.5 * out[i]; p[i]['m'] = out[i]; p.m[i, 1] *= 3; p[i].position[-1] = 7",
    "r = p[i].position; r -= r[::-1]; double(p[i].m[0]); p[i].m.T[2] = 8, 9",
    "for k in range(3):\n    p[i].position[k] += p[i].m[i, 2 - k]\n    p[i].m[1 - i][k] = k",
    "for row in p[i].m:\n    row[1:] = row[:-1]\nout[i, :2] = p[i].m @ p[i].position",
    "out[i] = (p[i].position[:, None] * p[i].m.T).sum(axis=1) + p[i].m.size + len(p.m[i, 0])",
    "p[i].corners[1]['y'] += p[i].corners[i]['x']; p.corners.y[i, i] = p[i].corners['x'] = 4",
    "q = p[i]; out[i] = q.position + q.m[i] + q.corners[1]['y'].sum() + q['corners'][0]['x']",
    "p[i] = (out[i], 3, out[i] * 2, [(1, (2, 3)), (4, 5)])",
    "many[i, 0] = p[i]; many[i, 1:] = many[i, :-1]; many[i, 2:5] = p[i]",
    "many[i].position[:] += out[i]; many[i].m[1:] = many[i].m[:-1, ::-1]; many[i]['tag'] = 2",
    "out[i] = many[i].position.mean(axis=0) + one.position + one['m'][i]",
]


def particles(dtype):
    def filled(shape, random):
        made = np.zeros(shape, dtype).view(np.recarray)
        for field in (made.position, made.m, made.corners.x, made.corners.y):
            field[...] = random.normal(size=field.shape)
        return made

    def make():
        random = np.random.default_rng(0)
        p, many, one = (filled(shape, random) for shape in (2, (2, 20), 1))
        return [p, many, one[0], random.normal(size=(2, 3))]

    return make


@pytest.mark.parametrize("device", ["sim", pytest.param("cpu", marks=pytest.mark.slow)])
@pytest.mark.parametrize("body", BODIES)
def test_a_field_is_a_view(body, device):
    agree(body, particles(PARTICLE), device, "p, many, one, out")


@pytest.mark.parametrize("dtype", [np.dtype(FIELDS), PARTICLE.newbyteorder(">")])
def test_packed_and_byte_swapped_records(dtype):
    agree(BODIES[1], particles(dtype), "cpu", "p, many, one, out")


def test_only_the_array_of_a_record_is_byte_swapped():
    p = np.ones(2, [("v", ">f4", 2)])
    kernel_of("p[0].v += 2", "p")(p, ndrange=1)
    assert p["v"].tolist() == [[3, 3], [1, 1]]


@on_both
def test_updates_of_a_field_are_not_lost(device):
    @pk.kernel
    def gather(p, counts):
        i = pk.global_id()
        p[0].position += np.array([1, 2, i])
        p[1].position[i % 3] += 1
        counts[i] = pk.atomic_add(p.m, (0, 1, i % 2), 1)
        pk.atomic_max(p.m, 1, i)

    p, counts = np.zeros(2, PARTICLE), np.zeros(60)
    gather(p, counts, ndrange=60, device=device)
    assert p["position"].tolist() == [[60, 120, 1770], [20, 20, 20]]
    assert p["m"].tolist() == [[[0, 0, 0], [30, 30, 0]], [[59] * 3] * 2]
    assert sorted(counts) == sorted([*range(30)] * 2)


def test_a_captured_array_is_told_apart_by_its_fields_types():
    @pk.kernel
    def first(out):
        out[0] = table[0].v[0]

    out = np.zeros(1)
    for dtype in ("f4", "i4"):
        table = np.full(1, 3, [("v", dtype, 2)])
        first(out, ndrange=1)
        assert out[0] == 3


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("q = p[0]; q.position[0] = 1; p[1] = q", "view of memory"),
        ("q = p[0]; v = q.position; v += 1; p[1] = q", "view of memory"),
        ("q = p[0]; q.position = 1", "is a copy"),
        ("v = tuple(p[0])[0]; p[0].position = 1; p[1].position = v", "view"),
        ("p[0].position = 1, 2", r"shape \(2,\) cannot be assigned to one of shape \(3,\)"),
        ("p[0] = p[1]._replace(position=(1, 2))", r"has the shape \(3,\)"),
        ("p[0].position[3] = 1", "index 3 is outside an axis of length 3"),
    ],
)
def test_misuse(body, message):
    with pytest.raises(pk.CompileError, match=message):
        kernel_of(body, "p").source("cuda", np.zeros(2, PARTICLE))


def test_a_field_of_a_device_array_has_the_further_axes():
    host = particles(PARTICLE)()[0].view(np.ndarray)
    np.testing.assert_array_equal(pk.asarray(host, device="sim")["m"].numpy(), host["m"])
