"""Scans a long log with only the patterns whose words are in the block at hand.

All patterns together scan at about 100 MB/s, and their plain words at ten times that. A long log repeats
itself, so few of those words turn up, in the same few combinations, each worth a small database.
"""

import re
from collections import Counter, defaultdict
from functools import cached_property

from kb.engine.patterns import compiled
from kb.engine.scanning.database import Database, PatternSet, compile_patterns
from kb.engine.scanning.literals import required_words

_BYTES_BEFORE_IT_PAYS = 8_000_000
_SIGHTINGS_WORTH_COMPILING = 3
_MOST_DATABASES = 64
_TAIL_BYTES = 16 * 1024


class Sieve:
    def __init__(self, patterns: PatternSet) -> None:
        self._set = patterns
        self._scanned = 0
        self._sightings: Counter[frozenset[int]] = Counter()
        self._databases: dict[frozenset[int], Database] = {}

    def scan(self, data: bytes) -> list[tuple[int, int]]:
        """The matches of `PatternSet.scan`, but for where in the block a last-only marker is said to be."""
        self._scanned += len(data)
        if self._scanned < _BYTES_BEFORE_IT_PAYS:
            return self._set.scan(data)
        words, needing, always = self._words
        possible = always.union(*(needing[index] for _, index in words.scan(data)))
        # Of a common line only its presence is asked, and the block's last few lines usually answer that.
        tail = data[data.rfind(b"\n", 0, -_TAIL_BYTES) + 1 :]
        common = {index for index in possible if self._is_common_in(index, tail)}
        matches = [(0, index) for index in common]
        if possible := possible - common:
            matches += (self._database_for(possible) or self._set).scan(data)
        return sorted(matches)

    def _is_common_in(self, index: int, tail: bytes) -> bool:
        pattern = self._set.patterns[index]
        return bool(
            pattern.marker and pattern.marker.last_only and compiled("(?m)" + pattern.expression).search(tail)
        )

    def _database_for(self, possible: frozenset[int]) -> Database | None:
        if possible not in self._databases and len(self._databases) < _MOST_DATABASES:
            self._sightings[possible] += 1
            if self._sightings[possible] >= _SIGHTINGS_WORTH_COMPILING:
                chosen = {index: self._set.patterns[index] for index in sorted(possible)}
                self._databases[possible] = compile_patterns(chosen, cached=False)
        if possible in self._databases:
            return self._databases[possible]
        wider = [indices for indices in self._databases if indices > possible]
        return self._databases[min(wider, key=len)] if wider else None

    @cached_property
    def _words(self) -> tuple[Database, list[set[int]], frozenset[int]]:
        """The words' database, the patterns that need each word, and the patterns that need none."""
        needing: dict[str, set[int]] = defaultdict(set)
        for index, pattern in enumerate(self._set.patterns):
            for word in sorted(required_words(pattern.expression) or [""]):
                needing[word].add(index)
        always = frozenset(needing.pop("", ()))
        expressions = {index: "(?i)" + re.escape(word) for index, word in enumerate(needing)}
        return Database(expressions, once=expressions.keys()), list(needing.values()), always
