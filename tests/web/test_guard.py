import pytest

from tests.web_support import TOKEN, bearer, get
from trailcast.config import load_settings
from trailcast.errors import TrailcastError

OPEN = ("/", "/static/main.js", "/openapi.json", "/healthz", "/readyz")
CLOSED = {
    **{path: {} for path in ("/api/status", "/api/graph", "/api/contexts", "/api/worker/status", "/metrics")},
    "/api/user": {"id": "u1"},
    "/api/worker/user": {"id": "u1"},
    "/api/predict": {"action": "home"},
}


def statuses(port, headers=None):
    """Those of the open paths, and those of the closed ones."""
    return (
        {get(port, path, headers).status for path in OPEN},
        {get(port, path, headers, **query).status for path, query in CLOSED.items()},
    )


@pytest.mark.parametrize("host", ["localhost:1", "127.0.0.1", "[::1]:6066"])
def test_loopback_needs_no_token(port, host):
    assert statuses(port, {"Host": host}) == ({200}, {200})


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "localhost.other.example"},
        {"Host": "127.0.0.1.other.example:6066"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_another_sites_page_is_refused(port, headers):
    assert statuses(port, headers) == ({200}, {403})


def test_no_answer_is_shared_with_another_origin(port):
    for method in ("GET", "OPTIONS"):
        headers = get(port, "/api/status", {"Origin": "http://other.example"}, method).headers
        assert "Access-Control-Allow-Origin" not in headers
        assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]


def test_beyond_loopback_only_the_open_paths_are_served_without_a_token(site):
    with site.server(host="0.0.0.0") as port:
        assert statuses(port) == statuses(port, bearer("")) == ({200}, {403})
        assert "http.token" in get(port, "/api/status").json["error"]


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0"])
def test_a_token_that_is_set_is_required(site, host):
    with site.server(host=host, token=TOKEN) as port:
        for headers in ({}, bearer(""), bearer(TOKEN[:-1]), bearer("ü"), {"Authorization": f"Basic {TOKEN}"}):
            assert statuses(port, headers) == ({200}, {401})
        assert statuses(port, bearer() | {"Host": "trailcast.example"}) == ({200}, {200})


def test_metrics_alone_can_be_made_public(site):
    with site.server(host="0.0.0.0", public_metrics=True) as port:
        assert [get(port, path).status for path in ("/metrics", "/api/status")] == [200, 403]


def test_only_the_dashboards_own_files_are_served(port):
    assert {get(port, path).status for path in ("/static/", "/static/../guard.py", "/static/%2e%2e/guard.py")} <= {
        403,
        404,
    }


def test_a_short_token_is_refused_and_not_quoted():
    with pytest.raises(TrailcastError, match=r"http\.token.*16") as failure:
        load_settings(http={"token": "hunter2"})
    assert "hunter2" not in str(failure.value)
