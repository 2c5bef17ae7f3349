"""An ordinary exception on a rank, told apart from wrappers, fallout and those that the job survived."""

import re
from collections import Counter
from collections.abc import Iterator

from kb.engine.reasoning.exits import OUTSIDE_KILLS, PEER_LOSS
from kb.engine.reasoning.job import Blame, Job, Lead, rank_or_stand_in
from kb.engine.reasoning.survival import survived
from kb.engine.reasoning.tracebacks import Raised, ends_a_traceback, frames, only_labels, raised_by, raised_on
from kb.engine.scanning.hits import Hit

# These report that something else failed.
_WRAPPER_TYPE = re.compile(
    r"ChildFailed|Process(?:Raised|Exited)|SignalException|\bDist\w*Error|Rendezvous|^nccl|Nccl"
    r"|RayTaskError|RayActorError|ActorDied|ActorUnavailable|WorkerCrashed|Engine(?:Dead|Generate)|EngineDead"
    r"|TrainingFailed|CancelledError|BrokenProcessPool|HorovodInternal|Warning$|c10::"
)
_WRAPPER_MESSAGE = re.compile(
    r"NCCL(?!_)|nccl[A-Z]|\b[Gg]loo\b|c10d|TCPStore|Socket Timeout|[Ww]atchdog|[Rr]endezvous|monitoredBarrier"
    r"|[Ee]ngine (?:core|process|loop)\b.*(?:fail|dead|died)|[Ww]orker.*(?:died|failed|exited)|root cause"
    r"|[Cc]hild process|[Ss]ubprocess.*(?:fail|exit)|exit(?:ed with)? (?:code|status)|^cancelled$"
    r"|Server (?:process|failed to start)|RPC call to|Background loop|Task finished unexpectedly|Event loop is closed"
    r"|^Executor failed"
)
# These are about the program whatever their message mentions.
_PROGRAM_TYPE = re.compile(r"(?:Type|Attribute|Import|ModuleNotFound|Name|Key|Index|FileNotFound)Error$")
# What a process raises when its peer has gone, but also when a file or a download fails.
_LOST_PEER_TYPE = re.compile(
    r"BrokenPipe|EOFError|Connection(?:Reset|Refused|Aborted)|^TimeoutError|\.Empty$"
)
_BETWEEN_PROCESSES = re.compile(
    r"multiprocessing|distributed|/(?:queue|threading)\.py|zmq|/ray/|vllm|sglang|asyncio"
)
_CHAIN = re.compile(r"During handling of|direct cause of")
_RELAY = re.compile(r"Caught \w+ in (?:DataLoader worker|replica|pin memory)")
_ANOTHER_WRITER = re.compile(
    r"Traceback|\d\d:\d\d|NCCL (?:INFO|WARN)|\[[IWEF][ \d]|exit ?code|signal|slurm|srun|Killed|terminated"
)
# Failures that can follow from an exception, though they may be printed before it.
_LATE = {*PEER_LOSS, *OUTSIDE_KILLS, "child-failed-error"}
_PARTICULARS = re.compile(r"""'[^']*'|"[^"]*"|\S*[/\d]\S*""")


def application_exception(job: Job, leads: list[Lead]) -> list[Lead]:
    if not job.is_gpu_job:
        return []
    failures = [lead for lead in leads if not lead.suspect and job.catalogue[lead.slug].role != "noise"]
    known = _Known(job, failures)
    found = [
        (hit, raised)
        for hit in job.found("exception")
        if hit.order not in known.orders
        and (raised := raised_by(hit))
        and _is_ordinary(job, hit, raised, known)
    ]
    if not found:
        return _failure_to_start(job, failures)
    first, raised = next((entry for entry in found if not _is_superseded(entry[0])), found[0])
    if not raised.message:
        # Another rank's line may have come between this one's type and its words.
        first, raised = next(
            ((hit, at) for hit, at in found if at.kind == raised.kind and at.message), (first, raised)
        )
    # Others of its type are the same failure, unless they agree among themselves on different words.
    gists = Counter(_gist(other) for _, other in found)
    alike = [
        hit
        for hit, other in found
        if other.kind == raised.kind and (gists[_gist(other)] == 1 or _gist(other) == _gist(raised))
    ]
    # An exit is put down to the last exception before it, but the same one ended the ranks that raised it first.
    if job.exits:
        counted = {hit for hit, _ in found}
        earlier = (hit for hit in job.found("exception") if hit.order < first.order and hit not in counted)
        alike += [hit for hit in earlier if str(raised_by(hit)) == str(raised)]
    lead = Lead("application-exception", alike, {"exception": str(raised)})
    if stack := frames(first.before):
        lead.values["frame"] = str(stack[-1])
        own = [frame for frame in stack if not frame.in_a_library]
        if own and own[-1] != stack[-1]:
            lead.notes.append(f"The last frame outside installed libraries is `{own[-1]}`.")
    return [lead]


def own_failure(hit: Hit) -> tuple[str, ...] | None:
    """The gist of an exception with a traceback, unless it may only report another process's failure."""
    raised = raised_by(hit)
    if not raised or not ends_a_traceback(hit) or _is_a_wrapper(hit, raised):
        return None
    return None if _LOST_PEER_TYPE.search(raised.kind) else _gist(raised)


def _failure_to_start(job: Job, failures: list[Lead]) -> list[Lead]:
    """Python and argparse exit with one line and no traceback, on every rank alike."""
    hits, slugs = job.found("start-error"), {lead.slug for lead in failures}
    if not hits or "child-failed-error" not in slugs or slugs - _LATE:
        return []
    values = {"complaint": hits[0].text[hits[0].start :].removeprefix(".py").lstrip(": ")}
    return [Lead("application-exception", hits, values, blame=Blame(()))]


def _is_superseded(hit: Hit) -> bool:
    """A relay quotes the worker's own exception further down, and a handled one did not end the rank."""
    return bool(_RELAY.search(hit.text)) or any("During handling of" in line.text for line in hit.after[:2])


def _gist(raised: Raised) -> tuple[str, ...]:
    return raised.kind, *_PARTICULARS.sub("", raised.message).split()[:2]


class _Known:
    """Where the log's recognised failures are, for asking whether an exception is one of them."""

    def __init__(self, job: Job, failures: list[Lead]) -> None:
        hits = [hit for lead in failures if lead.slug != "child-failed-error" for hit in lead.hits]
        hits.sort(key=lambda hit: hit.order)
        self.first = hits[0] if hits else None
        self.orders = {hit.order for hit in hits}
        self.orders.update(_named_failures(job))
        self.orders |= _wrapping(
            job, {hit.order for lead in failures if lead.slug not in _LATE for hit in lead.hits}
        )
        self.lines = {(hit.file, hit.line) for hit in hits}
        self.first_of_rank = {rank_or_stand_in(hit): hit for hit in reversed(hits)}
        self.first_own = [lead.first for lead in failures if lead.slug not in _LATE]
        self.ended = [lead.first for lead in failures]


def _wrapping(job: Job, recognised: set[int]) -> set[int]:
    """Exceptions that are one link of a chain, or a relay from a worker, whose next link a page names."""
    wrapping: set[int] = set()
    following: dict[tuple[str, int | None], Hit] = {}
    for hit in reversed(job.found("exception")):
        writer = hit.file, rank_or_stand_in(hit)
        linked = _RELAY.search(hit.text) or any(_CHAIN.search(line.text) for line in hit.after[:3])
        link = following.get(writer)
        if linked and link and (link.order in recognised or link.order in wrapping):
            wrapping.add(hit.order)
        following[writer] = hit
    return wrapping


def _named_failures(job: Job) -> Iterator[int]:
    for kind, hits in job.by_kind.items():
        source, _, slug = kind.partition(":")
        if source in ("signature", "retry") and slug in job.catalogue and job.catalogue[slug].role != "noise":
            # Of the lines that only look like a page's, a KeyError is the program's own; the rest are fallout.
            yield from (
                hit.order
                for hit in hits
                if (slug, hit.order) not in job.lookalikes or "KeyError" not in hit.text
            )


def _is_ordinary(job: Job, hit: Hit, raised: Raised, known: _Known) -> bool:
    """Whether an exception that no page names is a failure of the program."""
    if _is_a_wrapper(hit, raised):
        return False
    # People cut the frames out of a paste. A bare number, though, is a metric.
    stands_alone = re.search("[A-Za-z]{2}", raised.message) and only_labels(raised.prefix)
    if not (
        raised.uncaught
        or ends_a_traceback(hit)
        or (stands_alone and (known.ended or hit.line == 1 or not job.lines_after(hit)[3:]))
    ):
        return False
    if known.first and (_lost_its_peer(hit, raised, known.first) or _continues_in_a_known_line(hit, known)):
        return False
    if _follows_a_failure(hit, known):
        return False
    return raised.uncaught or not survived(
        job, hit, fails_later=any(end.order > hit.order for end in known.ended)
    )


def _is_a_wrapper(hit: Hit, raised: Raised) -> bool:
    following = [line.text for line in hit.after if not only_labels(line.text)]
    if _WRAPPER_TYPE.search(raised.kind) or any(
        "terminated with the following" in text for text in following[:1]
    ):
        return True
    # A helper thread loses its loader, and a spawned child its parent, only after something else has ended.
    stack = frames(hit.before)
    if _LOST_PEER_TYPE.search(raised.kind) and any(at.function == "_pin_memory_loop" for at in stack):
        return True
    if stack and stack[-1].function == "_main" and re.search("EOFError|UnpicklingError", raised.kind):
        return True
    # A launcher reports its workers this way, but a rank can run a program of its own too.
    if "CalledProcessError" in raised.kind:
        return not raised.uncaught
    return not _PROGRAM_TYPE.match(raised.kind) and bool(_WRAPPER_MESSAGE.search(raised.message))


def _lost_its_peer(hit: Hit, raised: Raised, first_failure: Hit) -> bool:
    if not _LOST_PEER_TYPE.search(raised.kind):
        return False
    stack = frames(hit.before)
    return (
        not stack
        or first_failure.order < hit.order
        or any(_BETWEEN_PROCESSES.search(at.path) for at in stack[-3:])
    )


def _continues_in_a_known_line(hit: Hit, known: _Known) -> bool:
    """A message can run over several lines."""
    labels = re.findall(r"\[rank\d+\]", hit.text)
    for line in hit.after[:3]:
        if _ANOTHER_WRITER.search(line.text) or raised_on(line.text):
            break
        if (line.file, line.line) in known.lines and re.findall(r"\[rank\d+\]", line.text) == labels:
            return True
    return False


def _follows_a_failure(hit: Hit, known: _Known) -> bool:
    rank = rank_or_stand_in(hit)
    if rank is not None:
        own = known.first_of_rank.get(rank)
        return own is not None and own.file == hit.file and own.order < hit.order
    earlier = known.ended if any(_CHAIN.search(line.text) for line in hit.before) else known.first_own
    return any(other.file == hit.file and other.order < hit.order for other in earlier)
