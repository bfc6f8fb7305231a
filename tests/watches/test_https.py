"""A real server watches a site over HTTPS, with a certificate from a private authority."""

import gzip
import ssl
import subprocess

from tests.support import need
from tests.watches.site import Reply, atom, redirect
from tests.watches.watching import CONFIG


def issue(path, subject, *options):
    """Writes a key and its certificate to one file."""
    make = [need("openssl"), "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    files = ["-subj", f"/CN={subject}", "-keyout", path, "-out", path]
    subprocess.run([*make, *files, *options], check=True, capture_output=True)
    return path


def test_from_a_release_over_https_to_finished_work(new_server, new_site, repo, tmp_path):
    authority = issue(tmp_path / "ca.pem", "Test authority", "-addext", "keyUsage=keyCertSign")
    leaf = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    trusted = issue(tmp_path / "site.pem", "site", *leaf, "-CA", authority, "-CAkey", authority)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(trusted)
    site, releases = new_site(tls=context), ["v1"]

    def feed(handler):
        etag = f'"{releases[0]}"'
        if handler.headers["X-Key"] != "made-up":
            return Reply(status=401)
        if handler.headers["If-None-Match"] == etag:
            return Reply(status=304)
        return Reply(
            gzip.compress(atom(*releases).body.encode()), headers={"ETag": etag, "Content-Encoding": "gzip"}
        )

    def poll(status=0):
        return server.json("watch", "poll", 1, status=status)

    site["/"], site["/feed"] = redirect("/feed"), feed
    server = new_server(f'{CONFIG}ca_file = "{authority}"\n').start()
    options = ("--header", "X-Key: made-up", "--run", 'cp "$TILLDAWN_ATTACHMENTS/change.diff" .')
    server.cli("watch", "add", site.url(), "Upgrade us", *options, cwd=repo)
    poll()
    assert (poll()["status"], site.requests[-1].headers["If-None-Match"]) == ("unchanged", '"v1"')
    assert "v1\n\nRead as feed" in server.cli("watch", "try", 1).stdout

    releases.insert(0, "v2")
    context.load_cert_chain(issue(tmp_path / "self-signed.pem", "site", *leaf))
    requests = len(site.requests)
    assert (poll(status=1)["reason"], len(site.requests)) == ("tls", requests)

    context.load_cert_chain(trusted)
    moved = repo.path.rename(tmp_path / "moved")
    assert "`tilldawn watch edit 1 --repo PATH`" in poll(status=1)["detail"]
    server.cli("watch", "edit", 1, "--repo", "moved", cwd=tmp_path)
    card = server.settled(poll()["card"])
    moved.rename(repo.path)
    assert (card["state"], repo.show(card["branch"], "change.diff")) == ("review", "+v2")
    assert "Traceback" not in server.log
