"""How many lines of a sort are kept. The rest are only counted, which bounds time and memory."""

from dataclasses import dataclass

from kb.engine.scanning.database import Pattern
from kb.engine.scanning.line_matching import LineMatcher

_ROUTINE = ("stage:", "interface", "transport", "nccl-version")
_KEPT_REGARDLESS, _KEPT_OF_A_SMALL_JOB = 8, 32
_KEPT_FROM_NAMED_PROCESSES = 20_000
_KEPT_FROM_ONE_PROCESS = 96
_KEPT_OF_A_PAGE_UNNAMED = 2048


@dataclass(slots=True, eq=False)
class Fold:
    """Like lines: the first are kept as hits, the rest are counted, and the last is kept as it came."""

    count: int = 0
    is_code: bool = False
    # Its order, number and bytes.
    last: tuple[int, int, bytes] | None = None


class LineSort:
    """The lines that match one particular set of patterns."""

    def __init__(self, patterns: list[Pattern]) -> None:
        self.matcher = LineMatcher(patterns)
        self.may_end_attempt = any(each.marker and each.marker.may_end_attempt for each in patterns)
        # Kinds that a quotation of source code can imitate.
        self.messages = {
            each.kind for each in patterns if not each.marker or each.kind in ("exception", "suspicious")
        }
        self.with_context = {
            each.kind: each
            for each in patterns
            if not each.marker or each.marker.before or each.marker.after or each.marker.quoted
        }
        self.is_stage = any(each.kind.startswith("stage:") for each in patterns)
        self._is_routine = all(each.kind.startswith(_ROUTINE) for each in patterns)
        self._is_start_up = self.is_stage and all(
            each.kind.startswith((*_ROUTINE, "member")) for each in patterns
        )
        facts = [each for each in patterns if self._is_start_up and not each.kind.startswith("stage:")]
        self.facts = LineMatcher(facts) if facts else None
        self._said: set[tuple[bytes, bytes]] = set()
        self.folds: dict[bytes, Fold] = {}
        self.kept_in_segment = 0
        self._by_process: dict[bytes, int] = {}
        self._unnamed_left = max(
            each.marker.most if each.marker else _KEPT_OF_A_PAGE_UNNAMED for each in patterns
        )
        is_minor = all(each.kind == "suspicious" for each in patterns)
        self._named_left = self._unnamed_left if is_minor else _KEPT_FROM_NAMED_PROCESSES

    @property
    def can_wait(self) -> bool:
        return self._is_start_up and self.kept_in_segment >= _KEPT_OF_A_SMALL_JOB

    def is_old_news(self, process: bytes, message: bytes) -> bool:
        """Whether a large job's host has already said just this of its start-up."""
        if not self._is_routine or self.kept_in_segment < _KEPT_OF_A_SMALL_JOB:
            return False
        said = process.partition(b":")[0], message
        if said in self._said:
            return True
        if len(self._said) < _KEPT_FROM_NAMED_PROCESSES:
            self._said.add(said)
        return False

    def take_room(self, process: bytes, *, crowded: bool) -> bool:
        """Whether to keep one more line. `process` is empty for a line that does not name its writer."""
        from_process = self._by_process.get(process, 0)
        has_room = (
            self._named_left > 0 and from_process < _KEPT_FROM_ONE_PROCESS
            if process
            else self._unnamed_left > 0
        )
        if self.kept_in_segment >= _KEPT_REGARDLESS and (crowded or not has_room):
            return False
        if process:
            self._named_left -= 1
            self._by_process[process] = from_process + 1
        else:
            self._unnamed_left -= 1
        self.kept_in_segment += 1
        return True

    def end_segment(self) -> None:
        self.folds.clear()
        self._said.clear()
        self._by_process.clear()
        self.kept_in_segment = 0
