"""Feeds, packed files, shadow roots and PDFs, as sites really serve them."""

import gzip
import zlib
from io import BytesIO

import brotli
import pytest
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from tests.watches.test_compare import change, failure, seen
from tilldawn.triggers.watches.failure import PollFailure
from tilldawn.triggers.watches.fetching.content_encoding import decode, zstd

XML = "application/xml"
WARNING = "<br />\n<b>Warning</b>:  Undefined variable $x in <b>/srv/feed.php</b> on line <b>7</b><br />\n"


def rss(*releases, built=1, encoding="UTF-8"):
    items = "".join(
        f"<item><title>{name}</title><link>http://site.test/?v={name}&amp;a=1</link><pubDate>{name}</pubDate>"
        f"<description><![CDATA[<p>{notes}</p>]]></description><dc:creator>team&nbsp;{name}</dc:creator></item>"
        for name, notes in releases
    )
    return (
        f'<?xml version="1.0" encoding="{encoding}"?>\n<rss version="2.0" xmlns:dc="http://purl.org/dc/elements/1.1/">'
        f"<channel><lastBuildDate>{built}</lastBuildDate>{items}</channel></rss>"
    )


V1, V2 = ("v1", "Größe"), ("v2", "Faster")


@pytest.mark.parametrize(
    ("select", "added"),
    [
        ("item description", "+Faster"),
        ("item link", "+http://site.test/?v=v2&a=1"),
        ("item > pubDate", "+v2"),
        (r"item dc\:creator", "+team v2"),
        ("item title, item description", "+v2\n+Faster"),
    ],
)
def test_a_selector_reads_a_feed_as_xml(select, added):
    assert change(rss(V1), rss(V2, V1), select=select).diff == added
    assert change(rss(V2, V1), rss(V1, V2, built=2), select=select) is None
    assert change(rss(V2, V1), rss(V2), select=select) is None


def test_selected_entries_keep_their_identity():
    notes = {"select": "item description"}
    assert change(rss(V2), rss(("v2", "Withdrawn")), **notes).diff == "-Faster\n+Withdrawn"
    assert change(rss(V2), rss(("v3", "Faster"), V2), **notes).diff == "+Faster"
    assert failure(rss(V1), select="item nothing") == failure("<rss", select="item") == "no_match"


def test_a_selector_in_atom_and_other_xml():
    atom = "<feed xmlns='http://www.w3.org/2005/Atom'><entry><link href='http://site.test/1'/></entry></feed>"
    assert seen(atom, XML, select="entry link") == ("feed", "http://site.test/1")
    sitemap = "<urlset xmlns='http://site.test/ns'><url Kind='a'><loc><![CDATA[/a]]></loc></url></urlset>"
    assert seen(sitemap, XML, select="url[kind=a] loc") == ("text", "/a")


def test_selected_xml_cannot_include_a_local_file(tmp_path):
    (tmp_path / "own").write_text("LEAK")
    entity = f'<?xml version="1.0"?>\n<!DOCTYPE rss [\n<!ENTITY x SYSTEM "file://{tmp_path}/own">]>'
    assert seen(f"{entity}<rss><item><title>v1 &x;</title></item></rss>", select="title")[1] == "v1 &x;"


@pytest.mark.parametrize("select", [None, "item description"])
@pytest.mark.parametrize("noise", [WARNING, "\nDeprecated: f() in /srv/feed.php on line 3\n", "\n\n"])
def test_a_feed_after_a_warning_is_a_feed(noise, select):
    assert change(noise + rss(V1), noise + rss(V1, built=2), select=select) is None
    assert change(rss(V1), noise + rss(V1, built=2) + noise, select=select) is None
    assert "+Faster" in change(rss(V1), noise + rss(V2, V1), select=select).diff


def test_a_text_that_quotes_a_feed_is_text():
    assert seen(f"Serve this:\n{rss(V1)}\nThen reload.", "text/plain")[0] == "text"


@pytest.mark.parametrize("content_type", [XML, "text/xml; charset=utf-16", "text/xml; charset=utf-8", None])
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_feed_in_a_wide_encoding_is_a_feed(encoding, content_type):
    feed = rss(V1, encoding=encoding[:6]).encode(encoding)
    assert seen(feed, content_type) == seen(rss(V1), XML)
    assert seen(feed, content_type, select="description") == ("feed", "Größe")


def test_a_gzip_file_is_compared_by_its_content():
    def packed(page, at):
        return gzip.compress(f"<urlset><url><loc>{page}</loc></url></urlset>".encode(), at, mtime=at)

    file = {"content_type": "application/gzip"}
    assert change(packed("/a", 1), packed("/a", 9), **file) is None
    assert "+<loc>/b</loc>" in change(packed("/a", 1), packed("/b", 1), **file).diff
    assert change(gzip.compress(b"\0\1", mtime=1), gzip.compress(b"\0\1", mtime=2), **file) is None
    assert failure(packed("/a", 1)[:-9], **file) == "network"
    assert seen(gzip.compress(b"x" * (11 << 20), 1))[0] == "bytes"


ENCODINGS = [
    ("gzip", gzip.compress),
    ("X-Gzip", lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:])),
    ("deflate", zlib.compress),
    ("deflate", lambda data: zlib.compress(data, wbits=-15)),
    ("gzip, deflate", lambda data: zlib.compress(gzip.compress(data))),
    ("br", lambda data: brotli.compress(data, quality=1)),
    ("identity, zstd", zstd.compress),
]


@pytest.mark.parametrize(("header", "pack"), ENCODINGS)
def test_what_a_browser_decodes_is_decoded_whole_or_not_at_all(header, pack):
    text = " ".join(map(str, range(300))).encode()
    assert decode(pack(text), header, len(text)) == text
    with pytest.raises(PollFailure, match="cut short"):
        decode(pack(text)[:-20], header, len(text))
    assert 100_000 < len(decode(pack(bytes(5_000_000)), header, 100_000)) < 500_000


def test_a_name_that_is_no_encoding_is_ignored():
    assert decode(b"plain", "UTF-8", 100) == b"plain"


@pytest.mark.parametrize("select", [None, "p"])
@pytest.mark.parametrize(
    "page",
    [
        "<x-price><template shadowrootmode=open><style>p{{}}</style><p>{}</template></x-price>",
        "<a-b><template shadowrootmode=closed><c-d><template shadowrootmode=open><p>{}</template></template>",
        "<head><noscript><img src=pixel></noscript><title>Shop</title></head><noscript><p>{}</p></noscript>",
    ],
)
def test_shadow_roots_and_noscript_are_read(page, select):
    assert change(page.format(10), page.format(12), select=select).diff == "-10\n+12"


def pdf(text, made="1", password=None):
    def names(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    writer, content, file = PdfWriter(), DecodedStreamObject(), BytesIO()
    page = writer.add_blank_page(200, 200)
    font = names(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    page[NameObject("/Resources")] = names(Font=names(F=font))
    content.set_data(f"BT /F 12 Tf 10 100 Td ({text}) Tj ET".encode())
    page.replace_contents(content)
    writer.add_metadata({"/CreationDate": made})
    if password:
        writer.encrypt(password)
    writer.write(file)
    return file.getvalue()


def test_a_pdf_is_compared_by_its_text():
    assert change(pdf("Price 10"), pdf("Price 10", made="2")) is None
    assert change(pdf("Price 10"), pdf("Price 12")).diff == "-Price 10\n+Price 12"
    assert "SHA-256" in change(pdf(""), pdf("", made="2")).diff
    assert "SHA-256" in seen(pdf("Price 10", password="made-up"))[1]
    assert failure(pdf("Price 10")[:200]) == "empty"
    assert failure(pdf("Price 10"), "<html>Please sign in") == "no_match"
