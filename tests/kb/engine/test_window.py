from hypothesis import given, settings
from hypothesis import strategies as st

from kb.engine.diagnosis import Line
from kb.engine.reading.model import Block
from kb.engine.scanning.window import windows


def each_start(texts, lines_a_block):
    blocks = (
        Block("".join(f"{text}\n" for text in texts[at : at + lines_a_block]).encode(), at + 1)
        for at in range(0, len(texts), lines_a_block)
    )
    for window in windows("job.log", blocks, 0):
        data = window.block.data
        starts = [0, *(at + 1 for at, byte in enumerate(data[:-1]) if byte == 10)]
        yield from ((window, start) for start in starts)


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(["", "  ", "a", "step é", "x" * 79, "y" * 300]), min_size=1, max_size=40),
    st.integers(1, 40),
    st.integers(1, 12),
    st.randoms(),
)
def test_neighbours_are_the_nearest_lines_that_are_not_blank(texts, lines_a_block, count, dice):
    lines = [Line("job.log", number, text) for number, text in enumerate(texts, 1) if text.strip()]
    places = list(enumerate(each_start(texts, lines_a_block), 1))
    dice.shuffle(places)
    for number, (window, start) in places:
        assert window.number(start) == number
        assert list(window.lines_before(start, count)) == [at for at in lines if at.line < number][-count:]
        assert list(window.lines_after(start, count)) == [at for at in lines if at.line > number][:count]


def test_neighbours_are_cut_short_and_reach_only_so_far():
    window, start = list(each_start(["z" * 9_999] * 21, 21))[10]
    assert [line.line for line in window.lines_before(start, 9)] == [7, 8, 9, 10]
    assert [(line.line, len(line.text)) for line in window.lines_after(start, 9)] == [
        (number, 400) for number in (12, 13, 14, 15)
    ]
