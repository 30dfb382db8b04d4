"""Slot lists, node requests and sizes agree with a plain expansion."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gmond_batch.backends.pbs.values import size
from gmond_batch.backends.torque import slots

hosts = st.from_regex(r"[a-z][a-z0-9.-]{0,8}", fullmatch=True)
indices = st.sets(st.integers(0, 70), min_size=1).map(sorted)


def as_ranges(numbers):
    runs = itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    runs = [[number for _, number in run] for _, run in runs]
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)


@given(st.dictionaries(hosts, indices, min_size=1))
def test_both_spellings_of_a_jobs_slots(placed):
    plain = [f"{host}/{index}" for host in placed for index in placed[host]]
    ranges = [f"{host}/{as_ranges(placed[host])}" for host in placed]
    for items in plain, ranges:
        assert slots.placement("+".join(items)) == (tuple(placed), len(plain))


@given(st.lists(indices))
def test_all_spellings_of_a_nodes_jobs(jobs):
    plain = [f"{index}/{job}[1].head-1.org" for job, held in enumerate(jobs) for index in held]
    ranges = [f"{as_ranges(held)}/{job}" for job, held in enumerate(jobs)]
    for text in ", ".join(plain), ",".join(plain), ",".join(ranges):
        assert slots.booked(text) == len(plain)


@given(st.data(), st.integers(1, 4), st.sampled_from(["", "#shared", "#excl"]))
def test_node_requests(data, parts, suffix):
    texts, nodes = [], []
    for _ in range(parts):
        first = data.draw(st.integers(1, 9) | hosts)
        options = data.draw(st.dictionaries(st.sampled_from(["ppn", "gpus"]), st.integers(1, 64)))
        words = [f"{key}={value}" for key, value in options.items()] + data.draw(st.lists(hosts))
        texts.append(":".join([str(first), *data.draw(st.permutations(words))]))
        nodes += [options] * (first if isinstance(first, int) else 1)
    assert slots.request("+".join(texts) + suffix) == (
        len(nodes),
        sum(node.get("ppn", 1) for node in nodes),
        sum(node.get("gpus", 0) for node in nodes),
    )


@given(st.integers(0, 10**12), st.integers(0, 6), st.sampled_from(["", "b", "w"]), st.booleans())
def test_sizes(number, power, unit, capitals):
    text = f"{number}{['', 'k', 'm', 'g', 't', 'p', 'e'][power]}{unit}"
    expected = number * 1024**power * (4 if unit == "w" else 1)
    assert size(text.upper() if capitals else text, word=4) == expected


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (slots.booked, "0-1/7.s,2-3"),
        (slots.booked, "3-1/7.s"),
        (slots.placement, "n1/0++n2/0"),
        (slots.placement, "n1/x"),
        (slots.request, "2:ppn=-1"),
        (lambda text: size(text, 4), "-1gb"),
    ],
)
def test_nonsense_is_refused(parse, text):
    with pytest.raises(ValueError):
        parse(text)
