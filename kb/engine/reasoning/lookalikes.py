"""Lines that match a page's words, but that their surroundings show to mean something else."""

import re

from kb.engine.reasoning.job import Job
from kb.engine.reasoning.tracebacks import frames, passes_through

_CUDA_FAILURE = re.compile(r"(?:Cuda|CUDA|HIP) failure")
_ENVIRON_FRAME = re.compile(r"(?:^|[/\\])os\.py$|<frozen os>")


def lookalike_lines(job: Job) -> set[tuple[str, int]]:
    """(slug, order) of each match to pass over."""
    return {
        *_key_errors_of_other_mappings(job),
        *_errors_of_the_containers_probe(job),
        *_waits_at_exit(job),
        *_traps_after_a_timeout(job),
        *_dump_signals_after_an_error(job),
        *_barriers_that_lost_a_peer(job),
        *_kills_of_other_programs(job),
        *_allocations_that_failed_otherwise(job),
    }


def _key_errors_of_other_mappings(job: Job) -> list[tuple[str, int]]:
    """A data frame can have a column called RANK too."""
    return [
        (slug, hit.order)
        for hit in job.found("exception")
        if "KeyError" in hit.text
        and (stack := frames(hit.before))
        and stack[-1].function in ("__getitem__", "get_loc")
        and not _ENVIRON_FRAME.search(stack[-1].path)
        for slug in ("rank-env-unset", "master-addr-unset")
    ]


def _errors_of_the_containers_probe(job: Job) -> list[tuple[str, int]]:
    """NVIDIA's images try their own driver library, keep the error in a variable, and use the host's."""
    return [
        (slug, hit.order)
        for slug, hit in job.failure_lines()
        if "_CUDA_COMPAT_STATUS" in hit.text[: hit.start]
    ]


def _kills_of_other_programs(job: Job) -> list[tuple[str, int]]:
    """dmesg goes back months. If the launcher saw no SIGKILL, the kernel killed none of its workers."""
    if (
        not job.exits
        or any(end.code == -9 for end in job.exits)
        or job.found("signature:dataloader-worker-died")
    ):
        return []
    hits = job.found("signature:host-out-of-memory")
    return [
        ("host-out-of-memory", hit.order)
        for hit in hits
        if re.search(r"Killed process \d+ \((?!py|pt_)", hit.text)
    ]


def _barriers_that_lost_a_peer(job: Job) -> list[tuple[str, int]]:
    """A monitored barrier opens with the same sentence whether its peer was late or dead."""
    return [
        ("watchdog-timeout", hit.order)
        for hit in job.found("signature:watchdog-timeout")
        if "received errors" in hit.text
        and any(re.search("Connection (?:closed|reset)", at.text) for at in hit.after)
    ]


def _traps_after_a_timeout(job: Job) -> list[tuple[str, int]]:
    """DeepEP ends a kernel that has timed out with a trap, which CUDA reports as a launch failure."""
    if not any("DeepEP" in hit.text for hit in job.found("signature:watchdog-timeout")):
        return []
    hits = job.found("signature:illegal-memory-access")
    return [("illegal-memory-access", hit.order) for hit in hits if re.search("(?i)launch.?fail", hit.text)]


def _dump_signals_after_an_error(job: Job) -> list[tuple[str, int]]:
    """PyTorch says "due to a collective timeout" of the signal that it sends after any NCCL error."""
    hits = job.found("signature:watchdog-timeout")
    only_signals = all(re.search("dump signal|timeout or exception", hit.text) for hit in hits)
    errors = [kind for kind in job.by_kind if re.match("signature:(?:nccl-error|peer-connection)", kind)]
    return [("watchdog-timeout", hit.order) for hit in hits] if only_signals and job.found(*errors) else []


def _waits_at_exit(job: Job) -> list[tuple[str, int]]:
    """torchrun waits on the store once more after its workers have ended; by then every rank had joined."""
    return [
        ("ranks-missing", hit.order)
        for hit in job.found("exception")
        if passes_through(hit, "_exit_barrier")
        or any("waiting on exit barrier" in line.text for line in hit.before[-6:])
    ]


def _allocations_that_failed_otherwise(job: Job) -> list[tuple[str, int]]:
    """NCCL adds "Failed to CUDA calloc" to any error of an allocation, not only to a lack of memory."""
    return [
        ("nccl-out-of-memory", hit.order)
        for hit in job.found("signature:nccl-out-of-memory")
        if "out of memory" not in hit.text
        and (failures := [line.text for line in hit.before if _CUDA_FAILURE.search(line.text)])
        and "out of memory" not in failures[-1]
    ]
