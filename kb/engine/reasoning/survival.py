"""Errors that the job lived through, or that came only as it shut down."""

import re

from kb.engine.reasoning.job import MORE_THAN_BUFFERS_HOLD, Job
from kb.engine.reasoning.tracebacks import (
    ends_a_traceback,
    only_labels,
    opening,
    raised_on,
    reaches_the_top,
)
from kb.engine.scanning.hits import Hit

_SWALLOWED = re.compile(r"Exception ignored|Logging error")
_ONLY_A_WARNING = re.compile(r"\bWARNING\b|(?<![\w.])W\d{4} \d\d:")
_HANDLED = re.compile(r"(?i)skip|retry|warn|ignor|fall(?:ing)? ?back")
_IN_A_HELPER = re.compile(r"Exception in thread|_run_finalizers|_exit_function|_bootstrap_inner")
_LIBRARY_LINE = re.compile(r"CCL (?:WARN|INFO) |UCX +ERROR")
# Failures that programs catch, or that pass by themselves.
_SURVIVABLE = (
    *("cuda-out-of-memory", "cuda-library-error", "ib-port-down"),
    *("store-connection-lost", "disk-full", "too-many-open-files"),
)
# Bytes of later output. A progress bar prints once more as it closes; a job that lives on prints far more.
_A_LAST_BAR, _MANY_STEPS = 500, 4000


def survived_signatures(job: Job) -> set[tuple[str, int]]:
    """(slug, order) of each such match."""
    exceptions = {hit.order: hit for hit in job.found("exception")}
    swallowed = {order for order, hit in exceptions.items() if _swallowed(hit)}
    passed = {
        (slug, hit.order)
        for slug, hit in job.failure_lines()
        if hit.order in swallowed or _is_a_mere_warning(hit.text)
    }
    for slug in _SURVIVABLE:
        for hit in job.found(f"signature:{slug}"):
            if hit.order in exceptions and _is_raised(exceptions[hit.order]):
                continue
            at_exit = slug == "store-connection-lost" and _after_the_end(job, hit)
            if at_exit or job.follows(hit, "progress", margin=_MANY_STEPS):
                passed.add((slug, hit.order))
    passed |= _store_gone_at_shutdown(job) | _earlier_slurm_steps(job) | _loaders_stopped_at_the_end(job)
    return passed | _outlived_library_errors(job, passed)


def _is_a_mere_warning(text: str) -> bool:
    """A library that tried something optional quotes the error that it got."""
    falls_back = "back to" in text and re.search("alling back to|ill fall ?back to", text)
    return bool(falls_back) or "To silence this warning" in text


def _store_gone_at_shutdown(job: Job) -> set[tuple[str, int]]:
    """The first agent to finish takes the store along. One that lost it earlier would stop its workers."""
    hits = job.found("signature:store-connection-lost")
    if job.exits or job.found("clean-up") or not job.found("progress"):
        return set()
    if not any("failed to shutdown" in hit.text for hit in hits):
        return set()
    raised = {hit.order for hit in job.found("exception") if _is_raised(hit)}
    if any(hit.order in raised for hit in hits):
        return set()
    return {("store-connection-lost", hit.order) for hit in hits}


def _earlier_slurm_steps(job: Job) -> set[tuple[str, int]]:
    """A batch script goes on after a failed `srun`, such as one that only looked up an address."""
    return {
        ("child-failed-error", hit.order)
        for hit in job.found("signature:child-failed-error")
        if "srun: error" in hit.text and job.follows(hit, "progress", margin=_MANY_STEPS)
    }


def _outlived_library_errors(job: Job, passed: set[tuple[str, int]]) -> set[tuple[str, int]]:
    """NCCL only logs and returns a code. If nothing raised it and many steps follow, the caller coped."""
    last_step = max((hit.order for hit in job.found("progress")), default=0)
    failures = [
        (slug, hit)
        for slug, hit in job.failure_lines()
        if hit.order < last_step and (slug, hit.order) not in passed
    ]
    logged = [
        (slug, hit)
        for slug, hit in failures
        if job.follows(hit, "progress", margin=_MANY_STEPS) and _LIBRARY_LINE.search(hit.text)
    ]
    if not logged:
        return set()
    stops = [hit for _, hit in failures if not _LIBRARY_LINE.search(hit.text)]
    stops += [*(end.hit for end in job.exits), *filter(_is_raised, job.found("exception"))]
    # Steps that follow a stop belong to another run, or were buffered.
    last_stop = {
        hit.file: hit.order
        for hit in sorted(stops, key=lambda hit: hit.order)
        if job.follows(hit, "progress")
    }
    # If the job then fails in a way that one of them explains, the steps between may have sat in a buffer.
    later = {slug for slug, hit in job.failure_lines() if hit.order > last_step} - {"child-failed-error"}
    if any(later & set(job.catalogue[slug].explains) for slug, _ in logged):
        logged = [
            entry for entry in logged if job.follows(entry[1], "progress", margin=MORE_THAN_BUFFERS_HOLD)
        ]
    return {(slug, hit.order) for slug, hit in logged if last_stop.get(hit.file, -1) < hit.order}


def _loaders_stopped_at_the_end(job: Job) -> set[tuple[str, int]]:
    """Ray kills a finished trainer's loader workers, and the trainer's signal handler reports each one."""
    ends = [] if job.exits else [end for end in job.found("finished") if _proves_the_end(end)]
    ends = [end for end in ends if not job.follows(end, "progress", margin=_A_LAST_BAR)]
    return {
        ("dataloader-worker-died", hit.order)
        for hit in job.found("signature:dataloader-worker-died")
        if any(end.file == hit.file and end.order > hit.order for end in ends)
    }


def _proves_the_end(finished: Hit) -> bool:
    """A batch script says "Training finished" whatever happened."""
    return "training" not in finished.text.lower()


def survived(job: Job, hit: Hit, *, fails_later: bool) -> bool:
    """For an exception that may have been caught and logged."""
    lines = opening(hit)
    if _swallowed(hit) or any(
        map(_ONLY_A_WARNING.search, [hit.text[: hit.start], *(at.text for at in lines[-1:])])
    ):
        return True
    if _after_the_end(job, hit) and any(_IN_A_HELPER.search(line.text) for line in hit.before):
        return True
    if _is_all_that_explains_an_exit(job, hit):
        return False
    if fails_later:
        return job.follows(hit, "progress", margin=_MANY_STEPS)
    if job.follows(hit, "progress", "loading", margin=_A_LAST_BAR):
        return True
    ends = [end for end in job.found("finished") if end.file == hit.file and end.order > hit.order]
    if ends:
        return job.follows(hit, "progress") or any(map(_proves_the_end, ends))
    return job.elsewhere(hit, "finished") and _looks_handled(hit)


def _swallowed(hit: Hit) -> bool:
    return any(_SWALLOWED.search(line.text) for line in opening(hit))


def _is_raised(hit: Hit) -> bool:
    raised = raised_on(hit.text)
    return raised is not None and (only_labels(raised.prefix) or raised.uncaught or ends_a_traceback(hit))


def _after_the_end(job: Job, hit: Hit) -> bool:
    ended = any(end.file == hit.file and end.order < hit.order for end in job.found("finished"))
    return ended and not job.exits


def _is_all_that_explains_an_exit(job: Job, hit: Hit) -> bool:
    """Buffered output is flushed at exit, so steps can be printed after the exception that ended them."""
    ended = next((end.hit for end in job.exits if end.code == 1 and end.hit.order > hit.order), None)
    return ended is not None and not any(
        hit.order < other.order < ended.order for other in job.found("exception")
    )


def _looks_handled(hit: Hit) -> bool:
    return not reaches_the_top(hit) or any(_HANDLED.search(line.text) for line in opening(hit)[:1])
