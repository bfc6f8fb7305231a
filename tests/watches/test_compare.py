"""What counts as a change."""

import codecs
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.watches.site import atom
from tilldawn.triggers.watches.failure import PollFailure
from tilldawn.triggers.watches.parsing import compare, diff, extract, patterns
from tilldawn.triggers.watches.parsing.content import ResponseBody, Selector, StoredBaseline

HTML = "text/html; charset=utf-8"


def body(content, content_type=HTML):
    content = getattr(content, "body", content)
    return ResponseBody(
        content.encode() if isinstance(content, str) else content, content_type, "http://site.test/a/"
    )


def seen(content, content_type=HTML, **selector):
    preview = compare.preview(*[body(content, content_type)] * 2, Selector(**selector))
    return preview.kind, preview.text


def change(*versions, content_type=HTML, **selector):
    """That of the last version, after the others were accepted."""
    baseline = None
    for version in versions:
        reading = compare.read(body(version, content_type), Selector(**selector), baseline)
        baseline = StoredBaseline(reading.baseline) if reading.baseline else baseline
    return reading.change


def failure(*versions, **options):
    with pytest.raises(PollFailure) as raised:
        change(*versions, **options)
    return raised.value.reason


def test_nonces_class_names_and_markup_are_no_change():
    old = '<script nonce="a">x=1</script><style>.a{}</style><p class="css-1">Version <b>1.0</b></p>'
    new = (
        '<script nonce="b">x=2</script><!-- built 9:00 --><div><p class="css-2">\n Version&nbsp;1<!-- -->.'
        '<i>0</i></p></div><input type=hidden value=7><p hidden>8</p><p style="display:none">9</p>'
        "<template>11</template>"
    )
    assert change(old, new) is None
    assert change(old, new.replace("<i>0", "<i>1")).diff == "-Version 1.0\n+Version 1.1"


def test_blocks_rows_and_preformatted_lines_each_get_a_line():
    html = "<h1>A</h1>b<br>c<table><tr><td>1<td>2<tr><td>3<td>4</table><pre>x\n<b>y</b>\nz</pre>end"
    assert seen(html) == ("page", "A\nb\nc\n1 2\n3 4\nx\ny\nz\nend")
    assert seen("<a><p>a</p></a>b<p>c</p><!-- -->d<div><p>e</p></div>f")[1] == "a\nb\nc\nd\ne\nf"
    assert seen(html, select="pre")[1] == "x\ny\nz"


def test_a_selector_takes_each_match_once_even_if_it_is_hidden():
    html = "<title>T</title><div>a<div>b</div></div><p>no</p><span>c</span><span>d</span><script>e</script>"
    assert seen(html, select="title, div, span, script")[1] == "T\na\nb\nc\nd\ne"


def test_link_targets_count_on_request():
    old, new = '<a href="v1.zip">Get it</a>', '<a href="v2.zip">Get it</a>'
    assert change(old, new) is None
    assert change(old, new, links=True).diff.endswith("+Get it <http://site.test/a/v2.zip>")


def test_ignore_masks_only_the_match():
    selector = {"ignore": (r"token=\w+",)}
    assert change("<p>10 € token=a", "<p>10 € token=b", **selector) is None
    assert change("<p>10 € token=a", "<p>12 € token=b", **selector).diff == "-10 €\n+12 €"


def test_a_pattern_that_would_never_end_is_a_failure(monkeypatch):
    monkeypatch.setattr(patterns, "BUDGET", 0.05)
    assert failure("a" * 60 + "!", ignore=(r"(a|aa)+$",)) == "timeout"


def test_json_keys_in_another_order_are_no_change():
    old, new = '{"a": 1, "b": {"x": 1, "y": 2}}', '{"b":{"y":2,"x":1},"a":1}'
    assert change(old, new) is None
    assert change(old, new, select="$.b.*") is None
    assert change("[1]", "[1, 2]").diff == " [\n   1\n+  2\n ]"


def test_jsonpath_leaves_the_rest_out():
    old, new, newer = (json.dumps({"tag": tag, "stars": n}) for n, tag in enumerate(["v1", "v1", "v2"]))
    assert change(old, new, select="$.tag") is None
    assert change(old, newer, select="$.tag").diff == '-"v1"\n+"v2"'


def test_a_feed_changes_only_by_a_new_or_edited_entry():
    assert change(atom("v1", "v2"), atom("v2", "v1", updated="2031-01-01T00:00:00Z")) is None
    assert change(atom("v1", "v2"), atom("v2")) is None
    assert change(atom("v1", "v2"), atom("v2", "v3"), atom("v1", "v2")) is None
    assert change(atom("v1", "v2"), atom("v2", ("v3", "Faster"))).diff == "+v3\n+Faster"
    assert change(atom(("v1", "Safe")), atom(("v1", "Withdrawn"))).diff == " v1\n-Safe\n+Withdrawn"
    assert change(atom(), atom("v1")).diff == "+v1"


def test_a_feed_cannot_include_a_local_file(tmp_path):
    (tmp_path / "own").write_text("LEAK")
    entity = f'<?xml version="1.0"?>\n<!DOCTYPE rss [\n<!ENTITY x SYSTEM "file://{tmp_path}/own">]>'
    kind, text = seen(f"{entity}<rss><channel><item><title>v1 &x;</title></item></channel></rss>")
    assert (kind, text[:2]) == ("feed", "v1")
    assert "LEAK" not in text


def test_rss_and_json_feeds():
    def rss(built, *titles):
        items = "".join(
            f"<item><title>{each}</title><link>http://x.test/{each}</link></item>" for each in titles
        )
        return f"<rss version='2.0'><channel><lastBuildDate>{built}</lastBuildDate>{items}</channel></rss>"

    def json_feed(*titles):
        items = [{"id": each, "content_html": f"<p>{each}</p>"} for each in titles]
        return json.dumps({"version": "https://jsonfeed.org/version/1.1", "items": items})

    assert change(rss(1, "a", "b"), rss(2, "c", "b", "a")).diff == "+c\n+http://x.test/c"
    assert change(json_feed("a", "b"), json_feed("c", "b", "a")).diff == "+c"


@pytest.mark.parametrize(
    ("content", "content_type", "expected"),
    [
        ("<p>新版本发布".encode("gbk"), "text/html; charset=gb2312", ("page", "新版本发布")),
        ('<meta charset="gbk"><p>新版本发布'.encode("gbk"), "text/html", ("page", "新版本发布")),
        ('<meta charset="Shift_JIS"><p>新しい版①'.encode("cp932"), "text/html", ("page", "新しい版①")),
        (codecs.BOM_UTF8 + "<p>Größe".encode(), "text/html; charset=latin-1", ("page", "Größe")),
        ("<html><p>Größe".encode("utf-16"), None, ("page", "Größe")),
        ("<p>Größe".encode(), "text/html", ("page", "Größe")),
        (codecs.BOM_UTF8 + '["é"]'.encode(), "application/json", ("json", '[\n  "é"\n]')),
        ('["é"]', "text/html", ("json", '[\n  "é"\n]')),
        ("<!DOCTYPE html><script>1</script>Hi", "application/octet-stream", ("page", "Hi")),
        ("<!-- x --><html><b>Hi</b>", "text/plain", ("page", "Hi")),
        (atom("v1"), "text/html", ("feed", "v1")),
        ("[1.0]\r\n\r\n  - a <b>  \r\n", "text/plain", ("text", "[1.0]\n  - a <b>")),
        ('<v><n id="1"/></v>', "application/xml", ("text", '<v>\n<n id="1"/>\n</v>')),
    ],
)
def test_pages_as_sites_serve_them(content, content_type, expected):
    assert seen(content, content_type) == expected


@pytest.mark.parametrize("content_type", ["image/png", HTML, None])
def test_other_bytes_are_compared_by_their_hash(content_type):
    found = change(b"\x89PNG\0\0\xfe", b"\x89PNG\0\0\xff", content_type=content_type)
    assert "+7 bytes with the SHA-256 " in found.diff


def test_what_cannot_be_compared_is_a_failure():
    assert failure("<p>a", " \n") == "empty"
    assert failure("<p>a", "<div id=app></div><script>render()</script>") == "empty"
    assert failure(atom("v1"), "<feed><entr") == "empty"
    assert failure("<p id=v>a", "<p>a", select="#v") == "no_match"
    assert failure('{"a": 1}', "{}", select="$.a") == "no_match"
    assert failure('{"a": 1}', "<html>Down", select="$.a") == "no_match"
    assert failure(atom("v1"), "<html>Down for maintenance") == "no_match"
    assert failure('{"a": 1}', '{"a": ') == "no_match"


def test_require_looks_only_at_added_text():
    def wanted(old, new):
        return change(old, new, require="(?i)security").wanted

    assert wanted("<p>a", "<p>a<p>Security fix")
    assert not wanted("<p>Security fix", "<p>Security fix<p>b")
    assert not wanted("<p>Security fix<p>a", "<p>a")
    assert not wanted("<p>Security fix<p>a<p>b", "<p>a<p>b<p>Security fix")


def test_a_long_diff_keeps_its_added_text_and_marks_the_cut():
    found = change("".join(f"<p>old line {n}" for n in range(1000)), "<p>The news")
    assert found.excerpt.startswith("+The news\n-old line 0")
    assert found.excerpt.endswith(diff.CUT)
    assert len(found.excerpt) == 2000
    assert found.diff.count("\n") == 1000


def test_a_change_deep_in_one_long_line_reaches_the_excerpt():
    assert "price 12" in change("word " * 2000 + "price 10", "word " * 2000 + "price 12").excerpt


def test_controls_and_lone_surrogates_leave_the_diff():
    assert (
        change("a", "\ufeffb\x1b[2J\0\u202e", content_type="text/plain; charset=utf-8").diff == "-a\n+b�[2J��"
    )
    assert "�" in change('["a"]', r'["\ud800"]').diff


lines = st.lists(st.sampled_from("abcdefghij"), max_size=25)


@given(lines, lines)
@settings(deadline=None)
def test_a_diff_turns_the_old_into_the_new(old, new):
    pairs = diff._common(old, new)
    assert all(old[i] == new[j] for i, j in pairs)
    assert [j for _, j in pairs] == sorted({j for _, j in pairs})
    found = diff.hunks(old, new)
    kept = [old[i] for i, _ in pairs]
    assert sorted(kept + [line for hunk in found for line in hunk.removed]) == sorted(old)
    assert sorted(kept + [line for hunk in found for line in hunk.added]) == sorted(new)
    assert bool(found) == (old != new)


def test_a_large_repetitive_text_gets_a_small_diff():
    old = [line for n in range(30_000) for line in ("{", f"id {n}", "}")]
    new = ["top", *old[:45_000], "middle", *old[45_000:-3]]
    assert [(hunk.added, len(hunk.removed)) for hunk in diff.hunks(old, new)] == [
        (["top"], 0),
        (["middle"], 0),
        ([], 3),
    ]


def rss(*items):
    return f"<rss version='2.0'><channel>{''.join(f'<item>{item}</item>' for item in items)}</channel></rss>"


@pytest.mark.parametrize("tag", ["link", "guid", "description"])
def test_what_is_ignored_does_not_make_an_entry_new(tag):
    def feed(visit, *titles):
        return rss(*(f"<title>{title}</title><{tag}>http://site.test/?s={visit}</{tag}>" for title in titles))

    selector = {"ignore": (r"s=\d+",)}
    assert change(feed(1, "v1", "v2"), feed(2, "v2"), **selector) is None
    added = change(feed(1, "v1"), feed(2, "v2", "v1"), **selector).diff
    assert ("+v2" in added, "v1" in added) == (True, False)


def test_an_edited_summary_is_a_change_beside_the_full_text():
    def feed(summary):
        full = "<c:encoded xmlns:c='http://purl.org/rss/1.0/modules/content/'>Notes</c:encoded>"
        return rss(f"<guid isPermaLink='false'>1</guid><description>{summary}</description>{full}")

    assert change(feed("Stable"), feed("Withdrawn")).diff == "-Stable\n+Withdrawn\n Notes"
    assert seen(feed("Notes"))[1] == "Notes"


@pytest.mark.parametrize("select", [None, "#buy"])
def test_the_label_of_a_button_is_visible_text(select):
    page = "<input type=hidden value={0}><input value={0}><input id=buy type=Submit value={0}>".format
    assert change(page("Gone"), page("Buy"), select=select).diff == "-Gone\n+Buy"


def test_a_fragment_without_a_type_is_a_page_and_a_source_file_is_not():
    assert seen("<div>a<script>nonce</script></div>", None) == ("page", "a")
    assert seen("<script>let a</script>", "text/plain")[0] == "text"


def test_a_small_answer_cannot_grow_without_bound(monkeypatch):
    monkeypatch.setattr(extract, "MAX_TEXT", 10_000)
    nested = "[" * 150 + "]" * 150
    assert failure(nested) == failure(nested, select="$..a") == "too_large"


def test_a_number_that_overflows_is_an_error_in_a_jsonpath():
    assert "is not a valid JSONPath" in compare.selector_error(Selector("$[?@.a==1e999999]"))


def test_entries_that_share_a_link_come_and_go_one_by_one():
    def feed(*titles):
        return rss(*(f"<title>{title}</title><link>http://site.test/</link>" for title in titles))

    assert change(feed("v2", "v1"), feed("v2")) is None
    assert change(feed("v2", "v1"), feed("v3", "v2")).diff == "+v3\n+http://site.test/"
    assert change(feed("v2", "v1"), feed("v3", "v2"), feed("v3", "v1")) is None


def test_an_edit_that_is_undone_is_a_change():
    assert change(*(atom(("v1", state)) for state in ("Up", "Down", "Up"))).diff == " v1\n-Down\n+Up"
