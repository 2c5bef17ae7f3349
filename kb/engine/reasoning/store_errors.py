"""Errors of the store whose words alone could be anybody's: where they were raised identifies them."""

import re

from kb.engine.reasoning.job import Job, Lead, whole_number
from kb.engine.reasoning.tracebacks import frames

_STORE_FRAME = re.compile(r"_rendezvous_handler|_create_c10d_store|_create_tcp_store|_store_based_barrier")
_STORE_FILE = re.compile(r"[/\\]distributed[/\\].*(?:rendezvous|store)[^/\\]*\.py$")
_PAGE_BY_MESSAGE = {
    "port-in-use": re.compile(r"Address already in use"),
    "master-unreachable": re.compile(r"Connection (?:timed out|refused)|No route to host|is unreachable"),
    "master-addr-unresolvable": re.compile(
        r"Name or service not known|failure in name resolution|host not found"
    ),
    "store-connection-lost": re.compile(r"Connection reset|Broken pipe"),
    "ranks-missing": re.compile(r"Socket Timeout"),
}


def bare_store_errors(job: Job) -> list[Lead]:
    signed = [hits for kind, hits in job.by_kind.items() if kind.startswith("signature:")]
    recognised = {hit.order for hits in signed for hit in hits}
    leads = []
    for hit in job.found("exception"):
        if hit.order in recognised:
            continue
        slug = next((slug for slug, words in _PAGE_BY_MESSAGE.items() if words.search(hit.text)), None)
        if slug and (slug, hit.order) not in job.lookalikes and (stack := frames(hit.before)):
            last = stack[-1]
            if _STORE_FRAME.search(last.function) or _STORE_FILE.search(last.path):
                leads.append(Lead(slug, [hit]))
    return leads


def unexplained_store_wait(job: Job, failures: list[Lead]) -> list[Lead]:
    """The store's own warning of a timeout, in a paste cut off before the exception that says for what."""
    hits = job.found("store-timeout")
    if not hits or failures or job.facts.phase not in (None, "rendezvous"):
        return []
    return [Lead("ranks-missing", hits, suspect=True)]


def overfull_barrier(job: Job) -> list[Lead]:
    """The barrier waits for an exact count, so too many ranks stall it as surely as too few."""
    for hit in job.found("store-barrier"):
        size, joined = (whole_number(hit.values[name]) or 0 for name in ("size", "joined"))
        if joined > size and not job.follows(hit, "stage:met", "progress"):
            note = f"{joined} processes joined a world of {size}."
            return [Lead("invalid-rank-or-world-size", [hit], notes=[note])]
    return []
