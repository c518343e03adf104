import pyarrow.compute as pc
import pytest

from tests.web_support import IMAGE, ODD_ID, SCRIPT, Site
from trailcast.config import Settings
from trailcast.demo.backend import LocalBackend
from trailcast.simulator import Shop


def _renamed(table, column, old, new):
    renamed = pc.if_else(pc.equal(table[column], old), new, table[column])
    return table.set_column(table.column_names.index(column), column, renamed)


@pytest.fixture(scope="package")
def site():
    """A shop of thousands of actions, in which a busy action, a topic, a device and a user are named like markup."""
    clicks = Shop(users=200, visits=14, actions=6000, change_share=0.5).table()
    clicks = _renamed(clicks, "action", "filters", SCRIPT)
    clicks = _renamed(clicks, "topic", "clothing", IMAGE)
    clicks = _renamed(clicks, "device", "mobile", IMAGE)
    clicks = _renamed(clicks, "user_id", "u7", ODD_ID)
    with LocalBackend(Settings()) as backend:
        site = Site(backend)
        site.run(backend.start())
        site.learn(clicks)
        site.clicks = clicks
        yield site


@pytest.fixture(scope="package")
def port(site):
    with site.server() as port:
        yield port


@pytest.fixture
def unstarted_site():
    with LocalBackend(Settings()) as backend:
        yield Site(backend)
