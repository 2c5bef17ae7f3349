"""Sets a process's allocator and collector for diagnosing."""

import gc
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_LARGEST_REUSED, _MOST_KEPT_FREE = 8 * 2**20, 32 * 2**20
# In words. Just over a power of two, so the chunk is rounded up to nearly twice this.
_LARGE_FRAME = 2**14 + 1

_Function = TypeVar("_Function", bound=Callable[..., Any])


def tune_memory() -> None:
    """Call once the process has loaded what it will keep, and before it starts its threads."""
    # The collector need not walk that again.
    gc.freeze()
    # A diagnosis makes many thousands of objects that all live until it ends.
    gc.set_threshold(20_000)
    # glibc would return each freed block of a log to the kernel, and fault the next in page by page.
    _ask_glibc("mallopt", _M_MMAP_THRESHOLD, _LARGEST_REUSED)
    _ask_glibc("mallopt", _M_TRIM_THRESHOLD, _MOST_KEPT_FREE)
    # Python's threads take turns anyway, so they may as well share memory that is already mapped.
    _ask_glibc("mallopt", _M_ARENA_MAX, 1)


def return_freed_memory() -> None:
    """By itself, glibc returns only what is free at the top of its heap."""
    _ask_glibc("malloc_trim", 0)


def with_room_for_calls(function: _Function) -> _Function:
    """Gives a function so large a frame that all its calls fit in the rest of that frame's chunk.

    CPython keeps frames in chunks of 16 kB, and maps and unmaps one each time that a call crosses the edge.
    Under Django's layers, a hot loop can lie on that edge.
    """
    function.__code__ = function.__code__.replace(co_stacksize=_LARGE_FRAME)
    return function


def _ask_glibc(function: str, *arguments: int) -> None:
    """Nothing depends on it, so a Python without ctypes or another libc goes without."""
    if sys.platform == "linux":
        with suppress(ImportError, OSError, AttributeError):
            import ctypes

            getattr(ctypes.CDLL(None), function)(*arguments)
