import random

import pytest

from tests.kb.engine.reading.logs import OUT_OF_MEMORY, each_line, hard_wrapped, texts_of

QUESTION = "My job dies after a few minutes and I cannot see why, although it ran well on a single machine all of last week and nothing has changed since"
_dice = random.Random(4)
UNWRAPPED = {
    "equal lines": "".join(f"step {step:06d} loss {_dice.random():.6f} ".ljust(80, "x") + "\n" for step in range(50)),
    "equal lines, then a short one": "".join(f"step {n:06d} ".ljust(80, "x") + "\n" for n in range(50)) + "Done\n",
    "hashes": "".join(f"{_dice.getrandbits(320):080x}\n" for _ in range(50)),
    "cut at a column": each_line(OUT_OF_MEMORY, lambda line: line[:80]),
    "padded": each_line(OUT_OF_MEMORY, lambda line: line.ljust(260)),
    "rules": f"{'=' * 60}\ntrain.py FAILED\n{'-' * 60}\nFailures:\n{'-' * 60}\nroot cause\n",
    "a repeated warning": "/srv/lib/loader.py:12: UserWarning: this loader will make more workers than cores\n  warnings.warn(\n" * 8,
    "the program's own prints": "loading the tokenizer and the weights from the shared folder\nbuilding model\nstarting\n",
    "lower-case prints": "".join(" ".join(_dice.choices(QUESTION.lower().split(), k=_dice.randrange(3, 20))) + "\n" for _ in range(3000)),
    "short lines": "a\nb\nc\n" * 20,
    "prose": f"{QUESTION}\nany idea?\n\nthanks\n",
}  # fmt: skip


@pytest.mark.parametrize("name", UNWRAPPED)
def test_lines_of_an_unwrapped_log_are_never_joined(name):
    assert texts_of(UNWRAPPED[name]) == list(filter(None, UNWRAPPED[name].splitlines()))


@pytest.mark.parametrize("width", range(48, 140, 7))
def test_a_wrap_is_undone_at_any_width(width):
    assert texts_of(hard_wrapped(OUT_OF_MEMORY, width)) == OUT_OF_MEMORY.splitlines()


@pytest.mark.parametrize("width", range(50, 100, 10))
def test_a_wrap_is_undone_after_trailing_spaces_were_trimmed(width):
    assert texts_of(each_line(hard_wrapped(OUT_OF_MEMORY, width), str.rstrip)) == OUT_OF_MEMORY.splitlines()


def test_one_wrapped_line_is_enough_when_a_word_is_split():
    line = "RuntimeError: Distributed package has no such backend, and initialization failed"
    assert texts_of(hard_wrapped(line, 67)) == [line]


@pytest.mark.parametrize("longer", [QUESTION, "$ torchrun " + "--option=1 " * 20 + "train.py"])
def test_a_wrapped_log_is_found_among_longer_lines(longer):
    paste = f"{longer}\n\n{hard_wrapped(OUT_OF_MEMORY, 80)}\n{longer}\n"
    assert texts_of(paste) == [longer, *OUT_OF_MEMORY.splitlines(), longer]


def test_a_wrapped_ending_is_found_after_megabytes_of_short_lines():
    log = "[rank0]: step 1 | loss 2.0\n" * 100_000 + hard_wrapped(OUT_OF_MEMORY, 80)
    assert texts_of(log)[100_000:] == OUT_OF_MEMORY.splitlines()


@pytest.mark.parametrize("longest", ["", QUESTION, "100%|" + "█" * 60 + "| 9/9 [00:01<00:00]"])
def test_a_wrapped_error_is_found_in_the_middle_of_a_long_paste(longest):
    steps = "[rank0]: step 1 | loss 2.0\n" * 5000
    texts = texts_of(f"{longest}\n{steps}{hard_wrapped(OUT_OF_MEMORY, 90)}{steps}")
    assert texts[5000 + bool(longest) : -5000] == OUT_OF_MEMORY.splitlines()
