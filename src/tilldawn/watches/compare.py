"""What has changed since the baseline. These functions are the jobs of the parsing processes."""

from collections import Counter

import regex
from selectolax.lexbor import LexborHTMLParser, SelectolaxError

from tilldawn.watches import diff
from tilldawn.watches.content import Body, Change, Kind, Lens, Preview, Reading
from tilldawn.watches.extract import Document, extract
from tilldawn.watches.failure import Failure, Reason
from tilldawn.watches.patterns import Patterns, compiled

REMEMBERED_ENTRIES = 500
"""Of those that have left a feed, so that one that comes back is not new."""


def read(body: Body, lens: Lens, baseline: bytes | None) -> Reading:
    patterns = Patterns()
    new = extract(body, lens, patterns)
    if baseline is None:
        return Reading(new.stored(), None)
    old = Document.restored(baseline)
    if old.kind in (Kind.FEED, Kind.JSON) and new.kind is not old.kind:
        raise Failure(
            Reason.NO_MATCH,
            f"The answer's kind was {old.kind} and is now {new.kind}, as with an error page. "
            "If that is meant, start anew with `tilldawn watch edit --new-baseline`.",
        )
    if not (found := _hunks(old, new)):
        return Reading(None, None)
    if old.kind is Kind.FEED:
        accounted = {*new.parts, *_counterparts(old, new).items()}
        gone = [entry for entry in old.parts if entry not in accounted]
        new = Document(Kind.FEED, new.parts + gone[:REMEMBERED_ENTRIES])
    return Reading(new.stored(), _change(found, lens, patterns))


def preview(first: Body, second: Body, lens: Lens) -> Preview:
    old, new = (extract(body, lens, Patterns()) for body in (first, second))
    return Preview(new.kind, diff.printable(new.text), diff.render(_hunks(old, new)) or None)


def flaw(lens: Lens) -> str | None:
    """Why a selector or a pattern could never work."""
    for pattern in filter(None, (*lens.ignore, lens.require)):
        try:
            compiled(pattern)
        except (regex.error, ValueError, OverflowError, RecursionError) as error:
            return f"{pattern!r} is no regular expression: {error}."
        except MemoryError:
            return f"{pattern!r} repeats too much to be compiled."
    if lens.select and lens.select.startswith("$"):
        import jsonpath_rfc9535  # slow to import, and most watches never need it

        try:
            jsonpath_rfc9535.compile(lens.select)
        except (jsonpath_rfc9535.JSONPathError, OverflowError, RecursionError) as error:
            return f"{lens.select!r} is no JSONPath: {error}."
    elif lens.select:
        try:
            LexborHTMLParser("").css(lens.select)
        except SelectolaxError:
            return f"{lens.select!r} is no CSS selector."
    return None


def _hunks(old: Document, new: Document) -> list[diff.Hunk]:
    """Part by part, so an entry that has moved within a feed, or left it, is no change."""
    known, before = set(old.parts), _counterparts(old, new)
    return [
        hunk
        for name, text in new.parts
        if (name, text) not in known
        for hunk in diff.hunks(before.get(name, "").splitlines(), text.splitlines())
    ]


def _counterparts(old: Document, new: Document) -> dict[str, str]:
    """The old text of each new part. An id that several entries share does not say which one was edited."""
    in_old, in_new = (Counter(name for name, _ in each.parts) for each in (old, new))
    return {name: text for name, text in old.parts if in_old[name] == 1 == in_new[name]}


def _change(found: list[diff.Hunk], lens: Lens, patterns: Patterns) -> Change:
    added = [line for hunk in found for line in hunk.added]
    removed = [line for hunk in found for line in hunk.removed]
    not_just_moved = Counter(added) - Counter(removed)
    fresh = "\n".join(line for line in added if line in not_just_moved)
    wanted = not lens.require or patterns.finds(lens.require, fresh)
    whole = diff.render(found)
    return Change(whole, diff.excerpt(found, whole), len(added), len(removed), wanted)
