"""What the lines around a match add to it: its neighbours, its traceback, and whether it is quoted code."""

import re

from kb.engine.diagnosis import Line
from kb.engine.scanning.database import Pattern
from kb.engine.scanning.hits import Hit
from kb.engine.scanning.window import Nearby, Window

_SHOWN_CONTEXT = 2
_FRAME = re.compile(r'File "[^"]*", line \d')
_CODE = re.compile(
    r"(?:^|\s)(?:raise [\w.]+\(|except [\w.(]|assert \w[^`]*, f?[\"']|TORCH_CHECK\w*\(|WARN\(\"|f\"[^\"]*\{)"
    r"|^[ │❱>-]*\d+ +(?:│ +)+\S|^-+> \d+ "
)
_SIGNS_OF_CODE = ("    ", "raise ", "except ", "assert ", "TORCH_CHECK", "WARN(", 'f"', "│", "-> ")
_MESSAGE = re.compile(r"\w(?:Error|Exception): \S|NCCL WARN ")
# What the reasoning needs from a traceback; the rest is not worth its memory.
# `re` searches several times as fast when every choice opens with a plain character, so the
# look-behind stands in for "^Process".
_TRACEBACK_LINE = re.compile(
    r"File \S.*(?:, line |:)\d|\.py:\d+ in |Traceback|During handling of|Exception ignored|Logging error"
    r"|direct cause of|terminated with the following|Exception in thread|Process(?<!.Process) \w+-\d|Cell In"
    r"|skipping|Skipping|SKIPPING|retrying|Retrying|RETRYING"
)
_TRACEBACK_LINES_KEPT, _LAST_LINES_KEPT = 24, 6


def is_source_code(text: str, window: Window, start: int) -> bool:
    """A traceback quotes the code that raises an error, and that quotation is not the error."""
    if not any(map(text.__contains__, _SIGNS_OF_CODE)) or _MESSAGE.search(text):
        return False
    for previous in window.lines_before(start, 1):
        if (frame := _FRAME.search(previous.text)) and text[max(0, frame.start() - 2) :].startswith("    "):
            # Where the paste ends at a `raise`, that statement is all that is left of the message.
            is_cut_short = " raise " in text and all(
                text.startswith(later.text.rstrip()) for later in window.lines_after(start, 2)
            )
            return frame.start() >= 2 and not is_cut_short
    return bool(_CODE.search(text))


def add_context(hit: Hit, pattern: Pattern, window: Window, start: int) -> None:
    marker = pattern.marker
    before, after = (
        (marker.before, marker.after) if marker and not marker.quoted else (_SHOWN_CONTEXT, _SHOWN_CONTEXT)
    )
    if hit.kind == "exception":
        is_in_python = window.recently_held(start, b".py") or window.recently_held(start, b"Traceback")
        nearby = window.texts_before(start, before if is_in_python else _SHOWN_CONTEXT)
        hit.before = _own_traceback(hit, nearby, window)
    elif before:
        hit.before = window.lines_before(start, before)
    if after:
        hit.after = window.lines_after(start, after)


def _own_traceback(hit: Hit, nearby: list[Nearby], window: Window) -> tuple[Line, ...]:
    label = f"[rank{hit.origin.rank}]"
    if label in hit.text:
        nearby = [line for line in nearby if label in line[0]] or nearby
    older = [line for line in nearby[:-_LAST_LINES_KEPT] if _TRACEBACK_LINE.search(line[0])]
    if (surplus := len(older) - _TRACEBACK_LINES_KEPT) > 0:
        outermost = {*[at for at, line in enumerate(older) if "File " in line[0]][:surplus]}
        older = [line for at, line in enumerate(older) if at not in outermost]
    return window.numbered(older + nearby[-_LAST_LINES_KEPT:])
