"""Measures a site of the benchmark's own, over loopback."""

import http.client
import json
import os
import re
import statistics
import subprocess
import time
from contextlib import closing, contextmanager
from itertools import cycle

from tests.benchmarks.job_log import CULPRIT
from tests.benchmarks.processes import RANKDOCTOR, check_answer

_PASTES = 21
_BROWSING_SECONDS = 4


@contextmanager
def site(data_dir):
    """Gives a connection to one `rankdoctor serve` process."""
    variables = {
        name: value for name, value in os.environ.items() if name not in ("DATABASE_URL", "CELERY_BROKER_URL")
    }
    variables |= {
        "RANKDOCTOR_DATA_DIR": str(data_dir),
        "RANKDOCTOR_LOCAL_WORKER": "false",
        "RANKDOCTOR_RATE_LIMIT_STORAGE": "memory://",
    }
    with subprocess.Popen(
        [*RANKDOCTOR, "serve", "--port", "0"], stdout=subprocess.PIPE, env=variables
    ) as server:
        try:
            addresses = (re.search(rb"http://127\.0\.0\.1:(\d+)/", line) for line in server.stdout)
            address = next(filter(None, addresses), None)
            if address is None:
                raise SystemExit("The site did not start.")
            with closing(http.client.HTTPConnection("127.0.0.1", int(address[1]), timeout=60)) as connection:
                yield connection
        finally:
            server.terminate()


def paste_milliseconds(connection, log):
    """The median for each way in. They take turns, so that a slow spell of the machine falls on all."""
    typed = re.sub(rb"\r\n?|\n", b"\r\n", log)
    form = b'--edge\r\nContent-Disposition: form-data; name="log"\r\n\r\n' + typed + b"\r\n--edge--\r\n"
    as_form = {"Content-Type": "multipart/form-data; boundary=edge"}
    ways = {
        "API": ("/api/v1/diagnose", log, {"Content-Type": "text/plain"}, check_answer),
        "paste box": ("/", form, as_form | {"HX-Request": "true"}, _check_page),
        "without JavaScript": ("/", form, as_form, _check_page),
    }
    seconds = {name: [] for name in ways}
    for _ in range(_PASTES):
        for name, (*request, check) in ways.items():
            started = time.perf_counter()
            answer = _fetch(connection, *request)
            seconds[name].append(time.perf_counter() - started)
            check(answer)
    return {name: 1000 * statistics.median(times) for name, times in seconds.items()}


def _check_page(html):
    if (
        f"At fault: rank {CULPRIT} ".encode() not in html
        or b'fix" href="/errors/cuda-out-of-memory/' not in html
    ):
        raise SystemExit("The paste box named the wrong cause or rank.")


def pages_per_second(connection):
    paths = [f"/errors/{page['slug']}/" for page in json.loads(_fetch(connection, "/api/v1/pages"))]
    for path in paths:
        _fetch(connection, path)
    started = time.perf_counter()
    for served, path in enumerate(cycle(paths), 1):
        _fetch(connection, path)
        if (elapsed := time.perf_counter() - started) > _BROWSING_SECONDS:
            return served / elapsed


def _fetch(connection, path, body=None, headers=None):
    connection.request("POST" if body else "GET", path, body, headers or {})
    response = connection.getresponse()
    content = response.read()
    if response.status != 200:
        raise SystemExit(f"{path} answered {response.status}.")
    return content
