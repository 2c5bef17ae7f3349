"""Leads from the pages' own patterns."""

from kb.engine.reasoning.job import Job, Lead
from kb.engine.scanning.hits import Hit

# After any of these, an earlier wait or retry has ended.
_MOVED_ON = ("progress", "finished", "torn-down", "collective-launched", "stage:complete", "stage:rings")
# Before the ranks have met, there is none of these either.
_MET = ("stage:met", "stage:loading", "stage:waiting", "stage:start", "stage:graphs")


def signature_leads(job: Job) -> list[Lead]:
    leads = []
    for slug in dict.fromkeys(
        kind.partition(":")[2] for kind in job.by_kind if kind.startswith(("signature:", "retry:"))
    ):
        if not (page := job.catalogue.get(slug)):
            continue
        failures = _uncancelled(job, slug, job.found(f"signature:{slug}"))
        moved_on = (
            (*_MOVED_ON, *_MET) if page.group == "rendezvous" or slug == "hang-at-rendezvous" else _MOVED_ON
        )
        retries = [
            hit
            for hit in _uncancelled(job, slug, job.found(f"retry:{slug}"))
            if not job.follows(hit, "loading", *moved_on) and not job.elsewhere(hit, *moved_on)
        ]
        if failures or retries:
            leads.append(Lead(slug, failures or retries, suspect=not failures))
    return [lead for lead in leads if not _belongs_to_other_software(job, lead)]


def _uncancelled(job: Job, slug: str, hits: list[Hit]) -> list[Hit]:
    cancel = f"cancel:{slug}"
    return [hit for hit in hits if (slug, hit.order) not in job.lookalikes and not job.follows(hit, cancel)]


def _belongs_to_other_software(job: Job, lead: Lead) -> bool:
    """A full disk reads the same in a web server's log, where our advice would mislead."""
    is_ours = job.is_gpu_job or job.catalogue[lead.slug].group == "local"
    return not is_ours and bool(job.found("other-software"))
