import pytest

from tests.web_support import get
from trailcast.errors import TrailcastError
from trailcast.web import server


def test_a_port_that_was_asked_for_and_is_taken_is_an_error(site, port):
    with pytest.raises(TrailcastError, match=f"already in use.*{port}"), site.server(port=port):
        pass


def test_the_usual_port_gives_way_when_it_is_taken(site, port, monkeypatch):
    monkeypatch.setattr(server, "USUAL_PORT", port)

    with site.server(port=None) as other:
        assert other != port
        assert get(other, "/").status == 200


def test_an_overlong_address_is_refused_and_not_logged(port, caplog):
    assert get(port, "/api/user", id="x" * 9000).status == 400
    assert caplog.records == []
