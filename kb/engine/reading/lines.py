"""Cuts text into blocks of whole lines, and keeps each line's original number."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import count
from typing import overload

from kb.engine.reading.model import Block
from kb.engine.reading.stream import CHUNK_BYTES, Stream, marking_last

LONGEST_LINE = 1 << 17
# The pieces of a longer line share this much, so that a message at the cut is whole in one of them.
_OVERLAP = 1 << 11

# A line's number in the original, and its text.
Numbered = tuple[int, str]


def line_blocks(chunks: Iterable[bytes], first_line: int = 1) -> Iterator[Block]:
    """Blocks that may still hold carriage returns; see `split_at_returns`."""
    unfinished = b""
    for chunk, is_last in marking_last(chunks):
        if is_last and (unfinished or chunk) and not chunk.endswith(b"\n"):
            chunk += b"\n"
        whole = b""
        if end := chunk.rfind(b"\n") + 1:
            whole, unfinished = cut_long_lines(unfinished + memoryview(chunk)[:end]), b""
        unfinished = cut_long_lines(unfinished + chunk[end:])
        line_feeds = line_feeds_in(whole)
        if len(unfinished) > LONGEST_LINE:
            earlier, _, last = unfinished.rstrip(b"\r").rpartition(b"\r")
            unfinished = last + b"\r" * unfinished.endswith(b"\r")
            whole += earlier + b"\n" if earlier else b""
        if whole:
            yield Block(whole, first_line)
        first_line += line_feeds


def with_line_feeds(stream: Stream) -> Iterator[bytes]:
    """In a file with no line feed at all, carriage returns take their place."""
    for chunk in stream:
        if b"\n" in chunk:
            yield chunk
            yield from stream
        elif b"\r" not in chunk:
            yield chunk
        elif not stream.peek(1):
            yield chunk.replace(b"\r", b"\n")
        else:
            import tempfile

            # The first line feed can come after any amount of progress bar.
            with tempfile.TemporaryFile() as spool:
                while chunk and b"\n" not in chunk:
                    spool.write(chunk)
                    chunk = stream.read(CHUNK_BYTES)
                spool.seek(0)
                while earlier := spool.read(CHUNK_BYTES):
                    yield earlier if chunk else earlier.replace(b"\r", b"\n")
            yield chunk
            yield from stream


def cut_long_lines(data: bytes) -> bytes:
    """Marks each cut with a carriage return, which later starts a new line under the same number."""
    pieces = []
    copied = start = 0
    while len(data) - start > LONGEST_LINE:
        limit = start + LONGEST_LINE
        end = data.rfind(b"\n", start, limit + 1)
        if end < 0:
            end = data.rfind(b"\r", start, limit + 1)
        if end >= 0:
            start = end + 1
            continue
        pieces.append(data[copied : _character_start(data, limit)])
        copied = start = _character_start(data, limit - _OVERLAP)
    return b"\r".join([*pieces, data[copied:]]) if pieces else data


def split_at_returns(block: Block) -> Block:
    return Block(block.data.replace(b"\r", b"\n"), block.first_line, _NumbersAcrossReturns(block))


def texts(block: Block) -> list[str]:
    # Decoded whole, one wide character would make all of it several times as slow to decode and split.
    return [line.decode("utf-8", "replace") for line in block.data.split(b"\n")[:-1]]


def numbered(block: Block) -> list[Numbered]:
    return list(zip(block.line_numbers or count(block.first_line), texts(block), strict=False))


def block_of(lines: Sequence[Numbered]) -> Block:
    """A text that holds line feeds becomes several lines under its one number."""
    numbers = [number for number, text in lines for _ in range(text.count("\n") + 1)]
    data = "".join([text + "\n" for _, text in lines]).encode("utf-8", "replace")
    return Block(data, numbers[0] if numbers else 0, numbers)


def line_feeds_in(data: bytes) -> int:
    # Twice as fast as bytes.count, which does not use memchr.
    return len(data) - len(data.replace(b"\n", b""))


def _character_start(data: bytes, at: int) -> int:
    return next((start for start in range(at, at - 4, -1) if data[start] & 0xC0 != 0x80), at)


class _NumbersAcrossReturns(Sequence[int]):
    """Worked out on first use: most blocks hold no match, and nobody asks for their numbers."""

    def __init__(self, unsplit: Block) -> None:
        self._unsplit = unsplit

    @cached_property
    def _ended_by_return(self) -> list[int]:
        indexes = []
        index = -1
        for stretch in self._unsplit.data.split(b"\r"):
            index += line_feeds_in(stretch) + 1
            indexes.append(index)
        # The last entry is the number of lines.
        return indexes

    def __len__(self) -> int:
        return self._ended_by_return[-1]

    def __bool__(self) -> bool:
        return True

    @overload
    def __getitem__(self, index: int) -> int: ...
    @overload
    def __getitem__(self, index: slice) -> list[int]: ...
    def __getitem__(self, index: int | slice) -> int | list[int]:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        ended = self._ended_by_return
        if not 0 <= index < ended[-1]:
            index = range(ended[-1])[index]
        index -= bisect_left(ended, index)
        numbers = self._unsplit.line_numbers
        return self._unsplit.first_line + index if numbers is None else numbers[index]
