"""The engine on worked examples, at its limits and on bad input."""

import pickle
import tracemalloc

import numba
import numpy as np
import pytest

from comove import ComoveError, Tracker, find_clusters
from comove.clusters.scratch import new_scratch
from comove.clusters.sorting import argsort


def story(tracker, **series):
    """For each tick, the type, streams, start, end and any reason of each delta."""
    names, told = {}, []
    for values in zip(*series.values(), strict=True):
        deltas = tracker.update(dict(zip(series, values, strict=True)))
        names |= {d.id: "".join(d.streams) for d in deltas if d.type == "born"}
        told.append(
            [f"{d.type} {names[d.id]} {d.start}-{d.end} {getattr(d, 'reason', '')}".strip() for d in deltas]
        )
    return told


def test_figure_2_of_the_paper():
    streams = [[7.4, 4.6, 6.7, 5.5], [6.4, 3.7, 8.2, 8.0], [8.1, 3.9, 8.6, 5.6], [5.2, 6.0, 5.5, 5.8]]
    table = np.array([*streams, [8.0, 3.2, 7.8, 8.3]]).T
    (cluster,) = find_clusters(table, alpha=2, min_streams=4, min_ticks=3)
    assert (cluster.streams, cluster.start, cluster.end) == ((0, 1, 2, 4), 0, 2)

    simple = [{c.streams for c in find_clusters([row], alpha=2, min_streams=2, min_ticks=1)} for row in table]
    assert simple == [
        {(1, 3), (0, 1, 2, 4)},
        {(0, 1, 2, 4), (0, 3)},
        {(0, 3), (0, 1, 2, 4)},
        {(0, 2, 3), (1, 4)},
    ]


def test_a_data_frame_names_its_streams():
    class Frame(list):
        columns = ("z", "far", "a")

    table = Frame([[1, 7, 1.0], [2, None, 2.0], [3, 9, 3.0]])
    (cluster,) = find_clusters(table, alpha=0, min_streams=2, min_ticks=2)
    assert (cluster.streams, cluster.start, cluster.end) == (("a", "z"), 0, 2)


def test_a_remnant_keeps_its_history():
    tracker = Tracker(alpha=0, min_streams=2, min_ticks=2)
    told = story(tracker, a=[1, 1, 1, 1], b=[1, 1, 1, 1], c=[1, 1, 1, 9], d=[9, 9, 1, 1])
    assert told[3] == ["ended abc 0-2 parted", "born ab 0-3", "born abd 2-3"]


def test_the_left_edge_makes_clusters_non_maximal():
    tracker = Tracker(alpha=0, min_streams=2, min_ticks=2, window=4)
    told = story(tracker, a=[1] * 6, b=[1] * 6, c=[9, 1, 1, 1, 1, 9])
    assert told[4] == ["expired ab 0-3 subsumed", "expanded abc 1-4"]
    assert told[5] == ["ended abc 1-4 parted", "born ab 2-5"]


def test_a_cluster_may_end_and_age_out_in_one_tick():
    told = story(Tracker(alpha=0, min_streams=2, min_ticks=2, window=2), a=[1, 1, 1], b=[1, 1, 2])
    assert told[2] == ["ended ab 0-1 parted", "expired ab 0-1 aged_out"]


def test_a_call_with_one_value_is_no_tick():
    told = story(Tracker(alpha=0, min_streams=2, min_ticks=2), a=[1, 5, None, 1], b=[1, np.inf, np.nan, 1])
    assert told == [[], [], [], ["born ab 0-3"]]


@pytest.mark.parametrize(
    ("last", "reason", "left"),
    [
        ([1, 1, 1, 5], "parted", (3,)),
        ([1, 1, 5, 5], "parted", ()),
        ([None, 1, 1, 1], "missing", (0,)),
        ([1, 99, 1, 1], "filtered", (1,)),
    ],
)
def test_an_ending_says_why_and_who_left(last, reason, left):
    tracker = Tracker(alpha=0, min_streams=4, min_ticks=1, only_below=50)
    tracker.update([1, 1, 1, 1])
    (ended,) = tracker.update(last)
    assert (ended.reason, ended.left) == (reason, left)


def test_zero_equals_minus_zero_and_extremes_spoil_nothing():
    found = find_clusters([[0.0, -0.0, 1.7e308, -1.7e308, 5e-324]], alpha=0, min_streams=2, min_ticks=1)
    assert [c.streams for c in found] == [(0, 1)]


def test_a_large_herd_with_strays_is_no_overflow():
    table = np.round(np.random.default_rng(0).uniform(0, 0.4, (8, 20_000)), 3)
    table[3, 0], table[4, 1] = 0.7, -0.3
    found = find_clusters(table, alpha=0.5)
    assert (tuple(range(2, 20_000)), 0, 7) in [(c.streams, c.start, c.end) for c in found]


def test_too_wide_an_alpha_overflows_and_the_group_recovers():
    rng, tracker = np.random.default_rng(0), Tracker(alpha=2.5, min_ticks=12, window=12, max_work=10**7)
    noise = [tracker.update(rng.normal(size=400)) for _ in range(12)]
    assert [d.type for d in noise[-1]] == ["overflow"]
    assert noise[-1][0].limit in noise[-1][0].hint
    calm = [tracker.update(np.zeros(400)) for _ in range(12)]
    assert [(d.type, d.size) for deltas in calm for d in deltas] == [("born", 400)]


@pytest.mark.parametrize(("streams", "alpha", "min_ticks"), [(1000, 1.0, 5), (80, 3.3, 15)])
def test_the_default_limits_refuse_an_explosion_at_its_first_tick(streams, alpha, min_ticks):
    tracker, rng = Tracker(alpha=alpha, min_ticks=min_ticks), np.random.default_rng(0)
    deltas = [delta for _ in range(2 * min_ticks) for delta in tracker.update(rng.normal(size=streams))]
    assert [(d.type, d.ts, d.limit) for d in deltas] == [
        ("overflow", min_ticks - 1, "max_growing"),
        ("overflow", 2 * min_ticks - 1, "max_growing"),
    ]


def test_a_large_group_may_have_as_many_small_clusters_as_its_streams_make():
    tracker = Tracker(alpha=0, min_ticks=1)
    assert len(tracker.update(np.arange(90_000) // 3)) == len(tracker.growing) == 30_000


def test_a_copy_of_a_tracker_goes_on_as_the_original_does():
    tracker, table = Tracker(alpha=1, min_ticks=2, window=5), np.random.default_rng(0).normal(size=(20, 12))
    for row in table[:10]:
        tracker.update(row)
    copy = pickle.loads(pickle.dumps(tracker))
    assert copy.clusters == tracker.clusters != []
    assert [copy.update(row) for row in table[10:]] == [tracker.update(row) for row in table[10:]]


@numba.njit
def order_of(values, scratch):
    order = np.empty(len(values), np.uint32)
    argsort(values, order, scratch)
    return order


@pytest.mark.parametrize("count", [3, 49, 700, 20_000])
def test_values_of_any_spread_are_ranked_in_order(count):
    rng = np.random.default_rng(count)
    crowded = np.r_[1e9 + rng.normal(size=count) * 1e-3, -1e300, np.inf]
    for values in rng.normal(size=count), rng.lognormal(0, 30, count), crowded:
        distinct = rng.permutation(np.unique(values))
        assert order_of(distinct, new_scratch()).tolist() == distinct.argsort().tolist()


def test_vanished_streams_are_forgotten():
    tracker = Tracker(alpha=0, min_streams=2, min_ticks=2, window=4)

    def memory_after(ticks):
        for tick in ticks:
            tracker.update({f"pod-{tick + i}": 1.0 for i in range(4)})
        return tracemalloc.get_traced_memory()[0]

    memory_after(range(10))
    tracemalloc.start()
    early, late = memory_after(range(10, 500)), memory_after(range(500, 2500))
    tracemalloc.stop()
    assert late - early < 50_000


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"alpha": -1}, "alpha cannot be -1"),
        ({"alpha": float("inf")}, "alpha must be a finite number"),
        ({"alpha": 1, "min_streams": 1}, "min_streams cannot be 1"),
        ({"alpha": 1, "min_ticks": 9, "window": 8}, "must not exceed window"),
        ({"alpha": 1, "compare": "ratio"}, "compare cannot be 'ratio'"),
        ({"alpha": 1, "min_tick": 3}, "did you mean min_ticks"),
    ],
)
def test_wrong_settings_are_named(settings, message):
    with pytest.raises(ComoveError, match=message):
        Tracker(**settings)


@pytest.mark.parametrize(
    ("values", "message"),
    [({"a": "high", "b": 1}, "must be numbers"), ([[1, 1]], "shape"), ([1, 1], "all names or all positions")],
)
def test_a_bad_slice_is_named_and_changes_nothing(values, message):
    tracker = Tracker(alpha=0, min_streams=2, min_ticks=2)
    tracker.update({"a": 1, "b": 1})
    with pytest.raises(ComoveError, match=message):
        tracker.update(values)
    assert [(d.type, d.ticks) for d in tracker.update({"a": 1, "b": 1})] == [("born", 2)]
