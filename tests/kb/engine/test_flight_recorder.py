import json
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.kb.engine.lines import of_files, slugs


def entry(seq, op="all_reduce", size=8, state="completed", group="0"):
    return {
        "process_group": (group, "pg"),
        "collective_seq_id": seq,
        "profiling_name": f"nccl:{op}",
        "input_sizes": [[size]],
        "input_dtypes": ["Float"],
        "state": state,
    }


def dumps(entries_by_rank, write=pickle.dumps, world=4):
    config = {"0": {"ranks": str(list(range(world)))}}
    return of_files(
        {
            f"nccl_trace_rank_{rank}": write({"version": "2.10", "pg_config": config, "entries": entries})
            for rank, entries in entries_by_rank.items()
        }
    )


WAITING = [entry(1), entry(2, state="scheduled")]


@pytest.mark.parametrize("write", [pickle.dumps, json.dumps])
@pytest.mark.parametrize("odd", [{"op": "broadcast"}, {"size": 9}, {"op": "half a pair \ud800"}])
def test_first_disagreement_names_the_odd_rank(write, odd):
    diagnosis = dumps({0: WAITING, 1: WAITING, 2: [entry(1), entry(2, **odd)], 3: WAITING}, write)
    assert (slugs(diagnosis), diagnosis.culprit_ranks) == (["collective-mismatch"], (2,))
    assert diagnosis.findings[0].evidence[0].line is None


def test_rank_that_never_started_the_collective_is_blamed():
    assert dumps({0: WAITING, 1: [entry(1)], 2: WAITING, 3: WAITING}).culprit_ranks == (1,)


def test_rank_that_left_no_dump_is_blamed():
    assert dumps({0: WAITING, 1: WAITING, 2: WAITING}).culprit_ranks == (3,)


def test_rank_held_up_in_another_group_is_not_blamed():
    held = [entry(1), entry(1, group="5"), entry(2, group="5", state="scheduled")]
    assert dumps({0: WAITING, 1: WAITING, 2: held, 3: [entry(1), entry(1, group="5")]}).culprit_ranks == (3,)


def test_dumps_that_agree_and_are_finished_show_nothing():
    assert slugs(dumps({rank: [entry(1)] for rank in range(4)})) == []


ANYTHING = st.recursive(
    st.none() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.sampled_from(sorted(entry(1))), ANYTHING)
def test_malformed_entry_does_not_hide_the_other_ranks(field, value):
    assert dumps({0: WAITING, 1: WAITING, 2: WAITING, 3: [{**entry(1), field: value}]}, json.dumps).findings


def test_ranks_that_wait_for_each_other_in_different_groups_are_a_mismatch():
    in_the_world = [entry(1), entry(1, group="5"), entry(2, "broadcast", state="scheduled")]
    in_a_group = [entry(1), entry(1, group="5"), entry(2, group="5", state="scheduled")]
    diagnosis = dumps({0: in_the_world, 1: in_a_group}, world=2)
    assert (slugs(diagnosis), diagnosis.culprit_ranks) == (["collective-mismatch"], ())
    assert "rank 1 is in all_reduce of group 5, while rank 0 is in broadcast of group 0" in diagnosis.verdict


def test_a_group_stuck_with_all_its_ranks_present_is_no_mismatch():
    held = [entry(1), entry(1, group="5", state="scheduled")]
    assert slugs(dumps({0: WAITING, 1: WAITING, 2: held, 3: held})) == ["watchdog-timeout"]
