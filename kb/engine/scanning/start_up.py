"""A large job's start-up lines, left unread until it is known whether the job got past them."""

from collections.abc import Iterator

from kb.engine.scanning.folding import LineSort
from kb.engine.scanning.hits import Hit, Origin
from kb.engine.scanning.window import Window

_MOST_BYTES_HELD = 4 * 2**20
_SIGNS_OF_RUNNING = ("progress", "collective-launched")

# Where a line starts and ends in its window, and its sort.
Held = tuple[Window, int, int, LineSort]


class StartUp:
    def __init__(self) -> None:
        self._held: list[Held] = []
        self._first_held = 0
        # The order of the last stage line, held or not.
        self.last_stage = -1

    def hold(self, line: Held) -> list[Held]:
        """`last_stage` must be this line's. Gives back the earlier lines if they now pin too much memory."""
        is_too_long = self.last_stage - self._first_held > _MOST_BYTES_HELD
        released = self.release() if is_too_long else []
        if not self._held:
            self._first_held = self.last_stage
        self._held.append(line)
        return released

    def is_over(self, latest: list[Hit]) -> bool:
        """A progress bar may be only a download's, which proves nothing of the other ranks."""
        steps = (hit for hit in latest if hit.kind in _SIGNS_OF_RUNNING and "%|" not in hit.text)
        return any(hit.order > self.last_stage for hit in steps)

    def release(self) -> list[Held]:
        held, self._held = self._held, []
        return held

    def release_facts(self, file: Origin) -> Iterator[Hit]:
        """Stages no longer matter, but each rank's number and each host's interface still do."""
        said: set[tuple[bytes, bytes]] = set()
        for window, start, end, sort in self.release():
            if sort.facts:
                line = window.block.data[start:end]
                saying = line.partition(b":")[0], line.partition(b"CCL ")[2] or line
                if saying not in said:
                    said.add(saying)
                    order, number = window.order + start, window.number(start)
                    yield from sort.facts.hits(window.file, order, number, line, file)
