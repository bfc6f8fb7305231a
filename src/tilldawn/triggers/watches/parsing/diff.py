"""Differences between lines, in near-linear time, and an excerpt that keeps what is new."""

from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from tilldawn.core.untrusted import printable

MAX_EXCERPT = 2000
CUT = "[… cut here; the whole diff is longer]"
_CONTEXT = 2
_MAX_LINE = 600
_SMALL_GAP = 100 * 100

Lines = Sequence[str]
Pair = tuple[int, int]


@dataclass(frozen=True)
class TextHunk:
    """One run of changed lines, with its context."""

    before: Lines
    removed: Lines
    added: Lines
    after: Lines

    def lines(self) -> Iterator[str]:
        for mark, lines in ((" ", self.before), ("-", self.removed), ("+", self.added), (" ", self.after)):
            yield from (mark + line for line in lines)


def hunks(old: Lines, new: Lines) -> list[TextHunk]:
    gaps = list(_gaps(_common(old, new), len(old), len(new)))
    found, shown = [], 0
    for (old_span, new_span), following in zip(
        gaps, [*(new_span.start for _, new_span in gaps[1:]), len(new)], strict=False
    ):
        before = new[max(shown, new_span.start - _CONTEXT) : new_span.start]
        shown = min(new_span.stop + _CONTEXT, following)
        found.append(TextHunk(before, old[old_span], new[new_span], new[new_span.stop : shown]))
    return found


def render(found: Iterable[TextHunk]) -> str:
    return printable("\n…\n".join("\n".join(hunk.lines()) for hunk in found))


def excerpt(found: Sequence[TextHunk], whole: str) -> str:
    """If not all fits, added lines come first, and long ones from where they begin to differ."""
    if len(whole) <= MAX_EXCERPT:
        return whole
    added = [f"+{line}" for hunk in found for line in _clipped(hunk.added, hunk.removed)]
    removed = [f"-{line}" for hunk in found for line in _clipped(hunk.removed, hunk.added)]
    text = "\n".join([*added, *removed])[: MAX_EXCERPT - len(CUT) - 1]
    return f"{printable(text)}\n{CUT}"


def _clipped(lines: Lines, counterparts: Lines) -> Iterator[str]:
    for index, line in enumerate(lines[:MAX_EXCERPT]):
        if len(line) <= _MAX_LINE:
            yield line
            continue
        same = _common_prefix(line, counterparts[index]) if index < len(counterparts) else 0
        start = max(0, same - 60)
        end = start + _MAX_LINE
        yield "…" * (start > 0) + line[start:end] + "…" * (end < len(line))


def _gaps(pairs: Iterable[Pair], old_size: int, new_size: int) -> Iterator[tuple[slice, slice]]:
    """What lies between the lines that are paired."""
    i = j = 0
    for next_i, next_j in (*pairs, (old_size, new_size)):
        if (i, j) != (next_i, next_j):
            yield slice(i, next_i), slice(j, next_j)
        i, j = next_i + 1, next_j + 1


def _common(old: Lines, new: Lines) -> list[Pair]:
    """Patience diff: lines that occur once on each side are the anchors, and only gaps are searched."""
    anchors = _anchors(old, new)
    between = [
        (old_span.start + i, new_span.start + j)
        for old_span, new_span in _gaps(anchors, len(old), len(new))
        for i, j in _common_in_gap(old[old_span], new[new_span])
    ]
    return sorted(anchors + between)


def _anchors(old: Lines, new: Lines) -> list[Pair]:
    """The longest run of unique lines that keeps its order."""
    in_old, in_new = Counter(old), Counter(new)
    place = {line: j for j, line in enumerate(new) if in_new[line] == 1 == in_old[line]}
    ends: list[int] = []
    previous: dict[int, int | None] = {}
    source = {place[line]: i for i, line in enumerate(old) if line in place}
    for j in source:
        length = bisect(ends, j)
        previous[j] = ends[length - 1] if length else None
        ends[length : length + 1] = [j]
    run, last = [], ends[-1] if ends else None
    while last is not None:
        run.append((source[last], last))
        last = previous[last]
    return run[::-1]


def _common_in_gap(old: Lines, new: Lines) -> Iterator[Pair]:
    head = _common_prefix(old, new)
    tail = _common_prefix(old[head:][::-1], new[head:][::-1])
    yield from ((index, index) for index in range(head))
    yield from ((len(old) - back, len(new) - back) for back in range(1, tail + 1))
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    # difflib is quadratic or worse; a large gap is shown as replaced.
    if 1 < len(old) * len(new) <= _SMALL_GAP:
        for i, j, size in SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks():
            yield from ((head + i + step, head + j + step) for step in range(size))


def _common_prefix(old: Lines, new: Lines) -> int:
    """The length of the common prefix, in lines or in characters."""
    differing = (index for index, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))
