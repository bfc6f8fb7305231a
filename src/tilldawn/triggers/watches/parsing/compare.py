"""What has changed since the baseline. These functions are the jobs of the parsing processes."""

from collections import Counter

import regex
from selectolax.lexbor import LexborHTMLParser, SelectolaxError

from tilldawn.triggers.watches.failure import PollFailure, Reason
from tilldawn.triggers.watches.parsing import diff
from tilldawn.triggers.watches.parsing.content import (
    Change,
    Comparison,
    ContentKind,
    Preview,
    ResponseBody,
    Selector,
)
from tilldawn.triggers.watches.parsing.extract import Document, extract
from tilldawn.triggers.watches.parsing.patterns import PatternMatcher, compiled

REMEMBERED_ENTRIES = 500
"""How many entries that left a feed are kept, so that one that returns does not count as new."""


def read(body: ResponseBody, selector: Selector, baseline: bytes | None) -> Comparison:
    patterns = PatternMatcher()
    new = extract(body, selector, patterns)
    if baseline is None:
        return Comparison(new.stored(), None)
    old = Document.restored(baseline)
    if old.kind in (ContentKind.FEED, ContentKind.JSON) and new.kind is not old.kind:
        raise PollFailure(
            Reason.NO_MATCH,
            f"The answer's kind was {old.kind} and is now {new.kind}, as with an error page. "
            "If that is intended, run `tilldawn watch edit --new-baseline`.",
        )
    if not (found := _hunks(old, new)):
        return Comparison(None, None)
    if old.kind is ContentKind.FEED:
        accounted = {*new.parts, *_counterparts(old, new).items()}
        gone = [entry for entry in old.parts if entry not in accounted]
        new = Document(ContentKind.FEED, new.parts + gone[:REMEMBERED_ENTRIES])
    return Comparison(new.stored(), _change(found, selector, patterns))


def preview(first: ResponseBody, second: ResponseBody, selector: Selector) -> Preview:
    old, new = (extract(body, selector, PatternMatcher()) for body in (first, second))
    return Preview(new.kind, diff.printable(new.text), diff.render(_hunks(old, new)) or None)


def selector_error(selector: Selector) -> str | None:
    """The syntax error in a selector or one of its patterns, if any."""
    for pattern in filter(None, (*selector.ignore, selector.require)):
        try:
            compiled(pattern)
        except (regex.error, ValueError, OverflowError, RecursionError) as error:
            return f"{pattern!r} is not a valid regular expression: {error}."
        except MemoryError:
            return f"{pattern!r} repeats too much to be compiled."
    if selector.select and selector.select.startswith("$"):
        import jsonpath_rfc9535  # slow to import, and most watches never need it

        try:
            jsonpath_rfc9535.compile(selector.select)
        except (jsonpath_rfc9535.JSONPathError, OverflowError, RecursionError) as error:
            return f"{selector.select!r} is not a valid JSONPath: {error}."
    elif selector.select:
        try:
            LexborHTMLParser("").css(selector.select)
        except SelectolaxError:
            return f"{selector.select!r} is not a valid CSS selector."
    return None


def _hunks(old: Document, new: Document) -> list[diff.TextHunk]:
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


def _change(found: list[diff.TextHunk], selector: Selector, patterns: PatternMatcher) -> Change:
    added = [line for hunk in found for line in hunk.added]
    removed = [line for hunk in found for line in hunk.removed]
    not_just_moved = Counter(added) - Counter(removed)
    fresh = "\n".join(line for line in added if line in not_just_moved)
    wanted = not selector.require or patterns.finds(selector.require, fresh)
    whole = diff.render(found)
    return Change(whole, diff.excerpt(found, whole), len(added), len(removed), wanted)
