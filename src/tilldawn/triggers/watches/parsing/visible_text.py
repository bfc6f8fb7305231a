"""The text that a reader of a page sees, one block to a line."""

import re
from contextlib import suppress
from urllib.parse import urljoin

from selectolax.lexbor import LexborHTMLParser, LexborNode

from tilldawn.triggers.watches.failure import PollFailure, Reason


def _tags(names: str) -> frozenset[int]:
    """As numbers, which are cheaper to ask of a node than its name."""
    return frozenset(LexborHTMLParser("").create_node(name).tag_id for name in names.split())


_BREAK = "\0"  # the parser lets none through from the page
_NOT_DISPLAYED = re.compile(r"(?:^|;)\s*display\s*:\s*none", re.IGNORECASE)
_NEVER_SHOWN = _tags("script style template iframe noframes noembed")
_SHADOW_ROOTS = "template[shadowrootmode]"
_BLOCKS = _tags(
    "address article aside blockquote br caption dd details dialog div dl dt fieldset figcaption figure "
    "footer form h1 h2 h3 h4 h5 h6 header hr legend li main nav ol option p pre section summary table tr ul"
)
_CELLS, _PREFORMATTED, _FIELDS = _tags("td th"), _tags("pre"), _tags("input")
_NOSCRIPT, _TITLE = _tags("noscript"), _tags("title")
_BUTTONS = ("submit", "button", "reset")


class VisibleText:
    """Extracts the text that a browser without scripts displays of an HTML document."""

    def __init__(self, html: str, *, plain: bool = False) -> None:
        self._tree = LexborHTMLParser(html, scripting=plain)
        # An image in the head's <noscript> ends the head, and the title then lands in the body.
        self._invisible = _NEVER_SHOWN | (_NOSCRIPT if plain else _TITLE)
        while not plain and (roots := self._tree.css(_SHADOW_ROOTS)):
            for template in roots:
                _open_shadow_root(template)

    def show_links(self, url: str) -> None:
        for link in self._tree.css("a[href]"):
            target = link.attrs.sget("href")
            with suppress(ValueError):  # a malformed one is compared as it is written
                target = urljoin(url, target)
            link.insert_child(f" <{target}>")

    def text(self, select: str | None = None) -> str:
        parts = self._selected(select) if select else filter(None, [self._tree.body])
        texts = (_text(part, self._invisible) for part in parts)
        lines = filter(None, map(str.strip, _BREAK.join(texts).split(_BREAK)))
        return "\n".join(map(_single_spaced, lines))

    def _selected(self, select: str) -> list[LexborNode]:
        """The outermost matches, so that no text comes twice."""
        found = {node.mem_id: node for node in self._tree.css(select)}
        if not found:
            raise PollFailure(Reason.NO_MATCH, f"Nothing on the page matches the selector {select!r}.")
        return [node for node in found.values() if not _is_inside(node, found)]


def _open_shadow_root(template: LexborNode) -> None:
    """Moves its content into the page, where selectors reach it too."""
    for name in list(template.attributes):
        del template.attrs[name]
    # As markup, because copying the nodes would empty the templates among them.
    content = (template.html or "").removeprefix("<template>").removesuffix("</template>")
    template.insert_before(template.parser.create_node("shadow-root"))
    assert template.prev
    template.prev.inner_html = content


def _single_spaced(line: str) -> str:
    is_already = "  " not in line and line.isprintable()  # most are, and splitting is slower
    return line if is_already else " ".join(line.split())


def _is_inside(node: LexborNode, others: dict[int, LexborNode]) -> bool:
    above = node.parent
    while above is not None and above.mem_id not in others:
        above = above.parent
    return above is not None


def _text(root: LexborNode, invisible: frozenset[int]) -> str:
    """What was selected is read even if it is hidden; what is hidden within it is not."""
    for node in root.css("[hidden], [style]"):
        if node.mem_id != root.mem_id and _is_hidden(node):
            node.decompose(recursive=False)
    for node in list(root.traverse())[1:]:
        if (tag := node.tag_id) in _BLOCKS:
            node.insert_before(_BREAK)
            if (beside := node.next or node.parent) is None or beside.tag_id not in _BLOCKS:
                node.insert_after(_BREAK)  # else that block brings the break
            if tag in _PREFORMATTED:
                _keep_lines(node)
        elif tag in _CELLS:
            node.insert_after(" ")
        elif tag in invisible:
            node.decompose(recursive=False)
        elif tag in _FIELDS and (label := _label(node)):
            node.insert_after(f" {label} ")
    if root.tag == "pre":
        _keep_lines(root)
    return _label(root) if root.tag == "input" else root.text()


def _label(field: LexborNode) -> str:
    """Shops write "Sold out" on such buttons. Other fields hold tokens, or what a visitor typed."""
    return field.attrs.sget("value") if field.attrs.sget("type").lower() in _BUTTONS else ""


def _is_hidden(node: LexborNode) -> bool:
    attributes = node.attributes
    is_marked = attributes.get("hidden", "until-found") != "until-found"  # that kind is found by searching
    return is_marked or bool(_NOT_DISPLAYED.search(attributes.get("style") or ""))


def _keep_lines(pre: LexborNode) -> None:
    for node in list(pre.traverse(include_text=True)):
        if "\n" in (text := node.text_content or ""):
            node.replace_with(text.replace("\n", _BREAK))
