"""A block with its neighbours, so that a line's context does not depend on where blocks were cut."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from kb.engine.diagnosis import Line
from kb.engine.reading.lines import line_feeds_in
from kb.engine.reading.model import Block

_CONTEXT_BYTES = 32 * 1024
_LONGEST_CONTEXT_LINE = 400
_USUAL_LINE_BYTES = 80

# A line's text, its block and its index there. Most are passed over, so their numbers are not looked up.
Nearby = tuple[str, Block, int]


@dataclass(slots=True)
class Window:
    file: str
    block: Block
    # Cleaned bytes of the whole input before this block.
    order: int
    earlier: tuple[Block, ...]
    later: tuple[Block, ...]
    _counted_to: int = 0
    _counted: int = 0

    def index(self, start: int) -> int:
        """How many lines of the block precede this offset. Cheap when asked in rising order."""
        if 2 * start < self._counted_to:
            self._counted_to = self._counted = 0
        if start >= self._counted_to:
            self._counted += line_feeds_in(self.block.data[self._counted_to : start])
        else:
            self._counted -= line_feeds_in(self.block.data[start : self._counted_to])
        self._counted_to = start
        return self._counted

    def number(self, start: int) -> int:
        return _number(self.block, self.index(start))

    def recently_held(self, start: int, word: bytes) -> bool:
        """Whether the text that `lines_before` can reach has this word."""
        if start >= _CONTEXT_BYTES:
            return self.block.data.rfind(word, start - _CONTEXT_BYTES, start) >= 0
        earlier = b"".join(block.data[-_CONTEXT_BYTES:] for block in self.earlier)
        return word in (earlier + self.block.data[:start])[-_CONTEXT_BYTES:]

    def lines_before(self, start: int, count: int) -> tuple[Line, ...]:
        return self.numbered(self.texts_before(start, count))

    def texts_before(self, start: int, count: int) -> list[Nearby]:
        """Blank lines are left out."""
        found: list[Nearby] = []
        budget = _CONTEXT_BYTES
        for block in (self.block, *reversed(self.earlier)):
            data = block.data
            end, index = (
                (start, self.index(start)) if block is self.block else (len(data), line_feeds_in(data))
            )
            while end > 0 and len(found) < count and budget > 0:
                reach = min(budget, end, _USUAL_LINE_BYTES * (count - len(found)))
                begin = data.rfind(b"\n", 0, end - reach) + 1
                lines = data[begin : end - 1].split(b"\n")
                index -= len(lines)
                found[:0] = _not_blank(lines, block, index)
                budget, end = budget - (end - begin), begin
            if len(found) >= count or budget <= 0:
                break
        return found[-count:]

    def lines_after(self, start: int, count: int) -> tuple[Line, ...]:
        found: list[Nearby] = []
        budget = _CONTEXT_BYTES
        for block in (self.block, *self.later):
            data = block.data
            begin, index = (
                (data.find(b"\n", start) + 1, self.index(start) + 1) if block is self.block else (0, 0)
            )
            while begin < len(data) and len(found) < count and budget > 0:
                reach = min(budget, len(data) - begin, _USUAL_LINE_BYTES * (count - len(found)))
                end = data.index(b"\n", begin + reach - 1)
                lines = data[begin:end].split(b"\n")
                found += _not_blank(lines, block, index)
                budget, begin, index = budget - (end + 1 - begin), end + 1, index + len(lines)
        return self.numbered(found[:count])

    def numbered(self, nearby: list[Nearby]) -> tuple[Line, ...]:
        return tuple([Line(self.file, _number(block, index), text) for text, block, index in nearby])


def windows(file: str, blocks: Iterator[Block], order: int) -> Iterator[Window]:
    earlier: deque[Block] = deque()
    ahead: deque[Block] = deque()
    while True:
        while sum(len(block.data) for block in list(ahead)[1:]) < _CONTEXT_BYTES:
            if (block := next(blocks, None)) is None:
                break
            if block.data:
                ahead.append(block)
        if not ahead:
            return
        current = ahead.popleft()
        yield Window(file, current, order, tuple(earlier), tuple(ahead))
        order += len(current.data)
        earlier.append(current)
        while sum(len(block.data) for block in list(earlier)[1:]) >= _CONTEXT_BYTES:
            earlier.popleft()


def _not_blank(lines: list[bytes], block: Block, first_index: int) -> list[Nearby]:
    return [
        (text, block, index)
        for index, line in enumerate(lines, first_index)
        if (text := line[:_LONGEST_CONTEXT_LINE].decode("utf-8", "replace").rstrip())
    ]


def _number(block: Block, index: int) -> int:
    return block.first_line + index if block.line_numbers is None else block.line_numbers[index]
