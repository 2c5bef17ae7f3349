"""Lines up what each rank says about the collective that it was in."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from kb.engine.reasoning.comparison import camps, minority, mismatch
from kb.engine.reasoning.job import Blame, Job, Lead, ranks_of, whole_number
from kb.engine.reasoning.phrases import name_ranks, quotable, sentence
from kb.engine.reasoning.tracebacks import passes_through
from kb.engine.scanning.hits import Hit

_GROUP = re.compile(r"\[PG (?:ID \d+ PG GUID )?(\w+)")
_LABELLED_RANK = re.compile(r"\[Rank (\d{1,6})\]")
_FINGERPRINT = re.compile(
    r"Rank (\d{1,6}) is running (?:inconsistent )?collective: CollectiveFingerPrint\((?:SequenceNumber=(\d+),? ?)?"
    r"OpType=([A-Z_]+)(?:, TensorShape=(\[[\d, ]*\]))?(?:, TensorDtypes=(\w+))?"
)
_PARAMETERS = re.compile(r"[Rr]ank (\d{1,6}) has (?:inconsistent )?(\d+) params")
_LISTED_SHAPE = re.compile(r"- Process (\d{1,6}): (\S.*)")
_POINT_TO_POINT = {"SEND", "RECV", "COALESCED"}
_NEEDS_EQUAL_SIZES = {"ALLREDUCE", "BROADCAST", "REDUCE", "_ALLGATHER_BASE", "_REDUCE_SCATTER_BASE"}
# The watchdog named no group, and nothing suggests that there is more than one.
_ONLY_GROUP = "only"


class _Work(NamedTuple):
    rank: int
    group: str | None
    seq: int
    op: str
    size: str
    hit: Hit


def watchdog_mismatch(job: Job) -> list[Lead]:
    """Sequence numbers count within a process group, so only there do they compare."""
    at_seq: dict[tuple[str, int], dict[int, _Work]] = defaultdict(dict)
    for work in _timed_out(job):
        if work.group and work.op not in _POINT_TO_POINT:
            at_seq[work.group, work.seq].setdefault(work.rank, work)
    for (_, seq), works in sorted(at_seq.items(), key=lambda entry: entry[0][1]):
        same_op = len({work.op for work in works.values()}) == 1
        position = {
            rank: f"{work.op} of size {work.size}" if same_op and work.op in _NEEDS_EQUAL_SIZES else work.op
            for rank, work in works.items()
        }
        if len(set(position.values())) > 1 and all(work.size or not same_op for work in works.values()):
            return [
                mismatch(position, {rank: work.hit for rank, work in works.items()}, f"at collective {seq}, ")
            ]
    return []


def behind_in_sequence(job: Job) -> Blame | None:
    for report in job.found("desync-report"):
        ranks = tuple(sorted({int(rank) for rank in re.findall(r"\d{1,6}", report.values["ranks"])}))
        if ranks:
            return Blame(ranks, sentence(f"the desync report says that {name_ranks(ranks)} never joined"))
    works = [work for work in _timed_out(job) if work.op not in _POINT_TO_POINT]
    waiting = {work.rank for work in works}
    firsts: dict[str, dict[int, int]] = defaultdict(dict)
    for work in works:
        if work.group:
            firsts[work.group].setdefault(work.rank, work.seq)
    last_enqueued: dict[str, dict[int, int]] = defaultdict(dict)
    for hit in job.found("work-status"):
        if hit.origin.rank is not None:
            last_enqueued[_group(hit)][hit.origin.rank] = whole_number(hit.values["enqueued"]) or 0
    for group, first in firsts.items():
        awaited, enqueued = min(first.values()), last_enqueued[group]
        # A rank that timed out in another group was itself kept waiting.
        if late := tuple(
            sorted(rank for rank, seq in enqueued.items() if seq < awaited and rank not in waiting)
        ):
            reason = (
                f"{name_ranks(late)} got no further than collective {max(enqueued[rank] for rank in late)}"
            )
            return Blame(late, sentence(f"{reason}, while the others waited in collective {awaited}"))
        odd = minority({rank: str(seq) for rank, seq in first.items()})
        if odd and max(first[rank] for rank in odd) < min(
            seq for rank, seq in first.items() if rank not in odd
        ):
            reason = f"{name_ranks(odd)} stopped in collective {awaited}"
            return Blame(odd, sentence(f"{reason}, while the others had gone on to {max(first.values())}"))
    return None


def fingerprint_mismatch(job: Job) -> list[Lead]:
    """`TORCH_DISTRIBUTED_DEBUG=DETAIL` makes each rank report itself and one rank that differs."""
    reports = {hit: said for hit in job.found("fingerprint") if (said := _fingerprints(hit))}
    if any(hit.origin.rank not in (None, said[0][0]) for hit, said in reports.items()):
        return _mismatch_in_a_subgroup(reports)
    position: dict[int, str] = {}
    hit_of: dict[int, Hit] = {}
    for hit, said in reports.items():
        for rank, collective in said:
            position.setdefault(rank, collective)
            hit_of.setdefault(rank, hit)
    return [mismatch(position, hit_of)] if len(set(position.values())) > 1 else []


def _fingerprints(hit: Hit) -> list[tuple[int, str]]:
    return [
        (int(rank), " ".join(filter(None, (op, shape, dtype, seq and f"(number {seq})"))))
        for rank, seq, op, shape, dtype in _FINGERPRINT.findall(hit.text)
    ]


def _mismatch_in_a_subgroup(reports: dict[Hit, list[tuple[int, str]]]) -> list[Lead]:
    """The numbers in the messages are ranks within a group, so only what each rank says of itself counts."""
    hit_of = {hit.origin.rank: hit for hit in reports if hit.origin.rank is not None}
    position = {rank: reports[hit][0][1] for rank, hit in hit_of.items()}
    is_one_group = len({reports[hit][0][0] for hit in hit_of.values()}) == len(hit_of)
    if is_one_group and len(set(position.values())) > 1:
        return [mismatch(position, hit_of)]
    return [
        Lead(
            "collective-mismatch", [hit], {"reason": f"one rank is in {said[0][1]}, another in {said[1][1]}"}
        )
        for hit, said in reports.items()
        if len(said) > 1
    ][:1]


def listed_shapes(job: Job) -> list[Lead]:
    """accelerate's debug mode lists every process's shape under its error."""
    for hit in job.found("shape-list") if job.found("signature:collective-mismatch") else ():
        listed = filter(None, (_LISTED_SHAPE.search(line.text) for line in hit.after))
        position = {int(found[1]): f"a call with shape {quotable(found[2], 80)}" for found in listed}
        if len(set(position.values())) > 1:
            return [replace(mismatch(position, {}), hits=[hit])]
    return []


def odd_model(job: Job) -> Blame | None:
    counts = {
        int(rank): count
        for hit in job.found("parameter-count")
        for rank, count in _PARAMETERS.findall(hit.text)
    }
    # A count of zero, or of millions, is what a failed exchange leaves in the buffer.
    if any(count == "0" or len(count) > 6 for count in counts.values()) or not (odd := minority(counts)):
        return None
    reason = f"the model on {name_ranks(odd)} has {counts[odd[0]]} parameters, and {camps(counts)[0][0]} on the others"
    return Blame(odd, sentence(reason))


def absent_from_barrier(job: Job) -> Blame | None:
    """If every rank that joined has said so, the rest are the missing ones."""
    if hits := job.found("store-barrier"):
        present = {whole_number(hit.values["rank"]) for hit in hits}
    elif hits := _timeouts_of_rank_zeros_store(job):
        present = {0, *ranks_of(job.found("stage:meeting"))}
    else:
        return None
    size, joined = (whole_number(hits[-1].values[name]) or 0 for name in ("size", "joined"))
    if len(present) != joined or not joined < size <= 2 * joined:
        return None
    absent = tuple(rank for rank in range(size) if rank not in present)
    return Blame(absent, sentence(f"only {joined} of {size} joined, and {name_ranks(absent)} did not"))


def _timeouts_of_rank_zeros_store(job: Job) -> list[Hit]:
    """A launcher's store gives the same message, but its clients are nodes."""
    in_a_rank = {hit.order for hit in job.found("exception") if passes_through(hit, "init_process_group")}
    return [hit for hit in job.found("clients-joined") if hit.order in in_a_rank]


def _timed_out(job: Job) -> list[_Work]:
    statuses = job.found("work-status")
    group_of = {
        (hit.origin.rank, found[1]): _group(hit)
        for hit in statuses
        if (found := re.search(r"(?:work|sequence id): (\d+)", hit.text[: hit.start]))
    }
    hits = job.found("timed-out-work")
    stated = list(map(_group, hits))
    groups = {*map(_group, statuses), *stated} - {_ONLY_GROUP}
    in_subgroups = any(
        (label := _LABELLED_RANK.search(hit.text)) and int(label[1]) != hit.origin.rank for hit in hits
    )
    default = None if in_subgroups or len(groups) > 1 else next(iter(groups), _ONLY_GROUP)
    unclear = _shared_numbers(statuses)
    works = []
    for hit, group in zip(hits, stated, strict=True):
        if hit.origin.rank is not None and (seq := whole_number(hit.values["seq"])) is not None:
            named = group if group != _ONLY_GROUP else group_of.get((hit.origin.rank, str(seq)))
            works.append(
                _Work(
                    hit.origin.rank,
                    None if named in unclear else named or default,
                    seq,
                    hit.values["op"],
                    hit.values.get("size", ""),
                    hit,
                )
            )
    return works


def _shared_numbers(statuses: list[Hit]) -> set[str]:
    """PyTorch 2.3 and 2.4 number groups within each process. Two ranks in one seat show two groups."""
    seated: dict[tuple[str, str], set[int | None]] = defaultdict(set)
    for hit in statuses:
        if seat := re.search(r"\[PG (\d+) Rank (\d+)\]", hit.text):
            seated[seat[1], seat[2]].add(hit.origin.rank)
    return {group for (group, _), ranks in seated.items() if len(ranks) > 1}


def _group(hit: Hit) -> str:
    found = _GROUP.search(hit.text)
    return found[1] if found else _ONLY_GROUP
