import http.client
from contextlib import closing


def test_the_head_is_bounded_for_each_request_of_a_connection(server):
    with closing(http.client.HTTPConnection(server.url.removeprefix("http://"))) as connection:
        for size, status in ((60_000, 200), (60_000, 200), (66_000, 400)):
            connection.request("GET", "/", headers={"Padding": "x" * size})
            response = connection.getresponse()
            assert (response.status, b"64 KiB" in response.read()) == (status, status == 400)
