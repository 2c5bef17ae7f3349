"""Django's WSGI handler, made to free the bodies of finished requests.

A request is in a reference cycle, so it keeps its paste until the garbage collector runs. That goes by the
number of new objects, to which a paste of any size adds one.
"""

import gc
import threading
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from django.core.handlers.wsgi import WSGIHandler

from kb.site.memory import return_freed_memory, with_room_for_calls

_MOST_BYTES_UNCOLLECTED = 8 * 2**20


def content_length(environ: Mapping[str, Any]) -> int:
    try:
        return int(environ.get("CONTENT_LENGTH") or 0)
    except ValueError:
        return 0


class CollectingHandler(WSGIHandler):
    def __init__(self) -> None:
        super().__init__()
        self._uncollected = 0
        self._counting = threading.Lock()

    def __call__(self, environ: Any, start_response: Any) -> Any:
        if (size := content_length(environ)) <= 0:
            return super().__call__(environ, start_response)
        return self._handle_body(environ, start_response, size)

    @with_room_for_calls
    def _handle_body(self, environ: Any, start_response: Any, size: int) -> "_Response":
        return _Response(super().__call__(environ, start_response), partial(self._finished, size))

    def _finished(self, size: int) -> None:
        with self._counting:
            self._uncollected += size
            if self._uncollected < _MOST_BYTES_UNCOLLECTED:
                return
            self._uncollected = 0
        gc.collect()
        # What smaller requests have freed is soon used again.
        if size >= _MOST_BYTES_UNCOLLECTED:
            return_freed_memory()


class _Response:
    """Django's `request_finished` would be too soon: the request is still in use when it is sent."""

    def __init__(self, response: Any, when_closed: Callable[[], None]) -> None:
        self._response, self._when_closed = response, when_closed

    def __iter__(self) -> Iterator[bytes]:
        yield from self._response

    def close(self) -> None:
        if self._response is not None:
            self._response.close()
            self._response = None
            self._when_closed()
