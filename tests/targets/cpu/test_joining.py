"""Groups run as one row only where no work-item can tell."""

import numpy as np
import pytest

import polykern as pk

SIZE = 4, 6


def numbered(out):
    i = pk.group_id(0) * pk.group_size(0) + pk.local_id(0)
    block, thread = pk.group_id(1), pk.local_id(1)
    j = thread + pk.group_size(1) * block
    if j < out.shape[1]:
        out[i, j] = 1000 * i + j + pk.local_id(0) * pk.num_groups(1)


def with_a_private_array(out):
    i, j = pk.local_id(0) + 4 * pk.group_id(0), pk.local_id(1) + 6 * pk.group_id(1)
    own = pk.private(20, np.int64, fill=1)
    for k in range(40):
        own[(j + k) % 20] += k
    if j < out.shape[1]:
        out[i, j] = own[j % 7]


def by_its_lane(out):
    i, j = pk.global_id()
    if j < out.shape[1]:
        out[i, j] = pk.local_id(1)


def by_its_group(out):
    i, j = pk.global_id()
    if j < out.shape[1] and pk.group_id(1) % 2:
        out[i, j] = 1


def by_another_size(out):
    i, j = pk.global_id()
    if j < out.shape[1]:
        out[i, j] = pk.group_id(1) * 8 + pk.local_id(1)


def by_a_changed_copy(out):
    i, j = pk.global_id()
    lane = pk.local_id(1)
    if i % 2:
        lane = 0
    if j < out.shape[1]:
        out[i, j] = pk.group_id(1) * 6 + lane


@pytest.mark.parametrize(
    ("function", "is_joined"),
    [
        (numbered, True),
        (with_a_private_array, True),
        (by_its_lane, False),
        (by_its_group, False),
        (by_another_size, False),
        (by_a_changed_copy, False),
    ],
)
def test_joined_groups_do_what_separate_ones_do(function, is_joined):
    kernel = pk.kernel(function, group_size=SIZE)
    actual, expected = np.zeros((2, 4, 100), np.int64)
    groups = 1, pk.cdiv(100, SIZE[1])
    kernel(actual, groups=groups, device="cpu")
    kernel(expected, groups=groups, device="sim")
    np.testing.assert_array_equal(actual, expected)
    assert ("count * 6" in kernel.source("cpu", actual, groups=groups)) == is_joined
