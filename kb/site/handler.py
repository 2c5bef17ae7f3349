"""Django's WSGI handler, made to free the bodies of finished requests.

A request is in a reference cycle, so it keeps its paste until the garbage collector runs. That goes by the
number of new objects, to which a paste of any size adds one.
"""

import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from django.core.handlers.wsgi import WSGIHandler

from kb.site.memory import collect

_MOST_BYTES_UNCOLLECTED = 8 * 2**20


class CollectingHandler(WSGIHandler):
    def __init__(self) -> None:
        super().__init__()
        self._uncollected = 0
        self._counting = threading.Lock()

    def __call__(self, environ: Any, start_response: Any) -> Any:
        response = super().__call__(environ, start_response)
        try:
            size = int(environ.get("CONTENT_LENGTH") or 0)
        except ValueError:
            size = 0
        return _Response(response, partial(self._finished, size)) if size > 0 else response

    def _finished(self, size: int) -> None:
        with self._counting:
            self._uncollected += size
            if self._uncollected < _MOST_BYTES_UNCOLLECTED:
                return
            self._uncollected = 0
        collect()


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
