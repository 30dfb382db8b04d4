"""Ranges, host lists, sizes and durations agree with a plain expansion."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gmond_batch.backends.gridengine.config import number
from gmond_batch.backends.parsing import values
from gmond_batch.backends.slurm import tres
from gmond_batch.errors import LimitError, ReplyError
from gmond_batch.system import hostlist

spans = st.lists(
    st.tuples(st.integers(0, 1200), st.integers(0, 40), st.integers(1, 9)), min_size=1, max_size=5
)


@given(spans)
def test_ranges(spans):
    text = ",".join(f"{first}-{first + more}:{step}" for first, more, step in spans)
    listed = [n for first, more, step in spans for n in range(first, first + more + 1, step)]
    assert values.range_size(text) == len(listed)


@given(st.lists(st.tuples(st.sampled_from(["n", "gpu-", "r1.n"]), st.integers(1, 5), spans)))
def test_host_lists(groups):
    patterns, hosts = [], []
    for prefix, width, spans in groups:
        inner = ",".join(f"{first:0{width}}-{first + more:0{width}}" for first, more, _ in spans)
        patterns.append(f"{prefix}[{inner}]")
        hosts += [f"{prefix}{n:0{width}}" for a, more, _ in spans for n in range(a, a + more + 1)]
    assert hostlist.expand(",".join(patterns)) == hosts


@given(st.integers(0, 10**9))
def test_durations(seconds):
    minutes, s = divmod(seconds, 60)
    hours, m = divmod(minutes, 60)
    days, h = divmod(hours, 24)
    forms = [f"{seconds}", f"{minutes}:{s:02}", f"{hours}:{m:02}:{s:02}", f"{days}-{h}:{m}:{s}"]
    assert {values.duration(form) for form in forms} == {seconds}


@given(st.integers(0, 10**5), st.integers(1, 3))
def test_sizes(amount, power):
    unit = " KMG"[power]
    assert tres.memory(f"mem={amount}{unit}") == number(f"{amount}{unit}") == amount * 1024**power
    assert number(f"{amount}{unit.lower()}") == amount * 1000**power


@pytest.mark.parametrize("text", ["", "-1", "1_0", "1e3", "\u0663", "9" * 5000, "5-1", "1-5:0"])
@pytest.mark.parametrize("parse", [values.natural, values.range_size])
def test_what_is_not_a_number(parse, text):
    with pytest.raises(ValueError, match="is"):
        parse(text)


def test_a_huge_range_is_counted_not_listed():
    assert values.range_size("1-999999999999") == 999_999_999_999


@pytest.mark.parametrize(
    "text", ["n[1-999999999999]", "r[1-999]n[1-999]", "n[1-150000],m[1-150000]"]
)
def test_a_huge_host_list_is_refused(text):
    with pytest.raises(LimitError, match="200,000 hosts"):
        hostlist.expand(text)


@pytest.mark.parametrize("text", ["n[1", "n1]", "n[]", "n[a]", "n[3-1]", "n[[1]]"])
def test_a_broken_host_list_is_refused(text):
    with pytest.raises(ReplyError, match="cannot read the host list"):
        hostlist.expand(text)
