"""What has changed since the baseline. These functions are the jobs of the parsing processes."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace

import regex
from selectolax.lexbor import LexborHTMLParser, SelectolaxError

from tilldawn.core.untrusted import printable
from tilldawn.triggers.watches.failure import KindChanged, PollFailure, Reason
from tilldawn.triggers.watches.parsing import diff
from tilldawn.triggers.watches.parsing.content import (
    Comparison,
    ContentChange,
    ContentKind,
    Preview,
    ResponseBody,
    Selector,
    StoredBaseline,
)
from tilldawn.triggers.watches.parsing.extract import Document, extract
from tilldawn.triggers.watches.parsing.patterns import PatternMatcher, compiled

REMEMBERED_ENTRIES = 500
"""How many entries that left a feed are kept, so that one that returns does not count as new."""
LONG_PAGE = 500
"""In characters. A shorter one may well lose most of its text in an ordinary change."""
_STRUCTURED = (ContentKind.FEED, ContentKind.JSON, ContentKind.PDF)


def read(body: ResponseBody, selector: Selector, baseline: StoredBaseline | None) -> Comparison:
    patterns = PatternMatcher()
    kept = new = extract(body, selector, patterns)
    if baseline is None:
        return Comparison(new.stored(), None)
    old = Document.restored(baseline.document)
    if baseline.selector:
        # Once more as the baseline was read, so that a pending change is found, less what is now ignored.
        with suppress(PollFailure):
            new = extract(body, baseline.selector, patterns).masked(selector.ignore, patterns)
        old = old.masked(selector.ignore, patterns)
    if old.kind in _STRUCTURED and new.kind is not old.kind:
        detail = f"The answer's kind was {old.kind} and is now {new.kind}, as with an error page."
        raise KindChanged(Reason.NO_MATCH, detail)
    found = _hunks(old, new)
    is_reselected = baseline.selector and baseline.selector.select != selector.select
    if is_reselected and selector.select and _is_outside(found, old, kept):
        found = []
    if not found and not baseline.selector:
        return Comparison(None, None)
    if old.kind is ContentKind.FEED:
        accounted = {*new.parts, *_counterparts(old, new).items()}
        gone = [entry for entry in old.parts if entry not in accounted]
        kept = Document(ContentKind.FEED, kept.parts + gone[:REMEMBERED_ENTRIES])
    if not found:
        return Comparison(kept.stored(), None)
    change = _change(found, selector, patterns)
    return Comparison(kept.stored(), replace(change, is_collapse=_may_be_error_page(old, new, selector)))


def finds(pattern: str, text: str) -> bool:
    return PatternMatcher().finds(pattern, text)


def preview(first: ResponseBody, second: ResponseBody, selector: Selector) -> Preview:
    old, new = (extract(body, selector, PatternMatcher()) for body in (first, second))
    return Preview(new.kind, printable(new.text), diff.render(_hunks(old, new)) or None)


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


def _is_outside(found: list[diff.TextHunk], old: Document, selected: Document) -> bool:
    """Whether a narrower selection leaves out all that has changed, such as a clock.

    The baseline is only text, so it cannot be selected from. A line that is gone may have been inside.
    """
    if any(len(hunk.removed) > len(hunk.added) for hunk in found):
        return False
    before, added = old.text, "\n".join(line for hunk in found for line in hunk.added)
    whole_lines = {*map(str.strip, before.splitlines())}  # saves most searches of a long text
    return all(
        (line in whole_lines or line in before) and line not in added
        for line in filter(None, map(str.strip, selected.text.splitlines()))
    )


def _may_be_error_page(old: Document, new: Document, selector: Selector) -> bool:
    """Its words would not tell: they come in every language, and a status page has the same ones."""
    if new.kind is ContentKind.PAGE and old.kind is not ContentKind.PAGE:
        return True
    is_long = old.kind is not ContentKind.FEED and len(old.text) >= LONG_PAGE
    # An error page can keep the site's header and footer, but seldom matches a selector.
    return is_long and len(new.text) * (10 if selector.select else 2) <= len(old.text)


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


def _change(found: list[diff.TextHunk], selector: Selector, patterns: PatternMatcher) -> ContentChange:
    added = [line for hunk in found for line in hunk.added]
    removed = [line for hunk in found for line in hunk.removed]
    not_just_moved = Counter(added) - Counter(removed)
    fresh = "\n".join(line for line in added if line in not_just_moved)
    wanted = not selector.require or patterns.finds(selector.require, fresh)
    whole = diff.render(found)
    return ContentChange(whole, diff.excerpt(found, whole), len(added), len(removed), wanted)
