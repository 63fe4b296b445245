import time
from contextlib import closing

import pytest

from shunt.store.stores import Store


@pytest.fixture
def kathmandu():
    """Local time is 5 hours and 45 minutes ahead of UTC."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "NPT-5:45")
        time.tzset()
        yield
    time.tzset()


@pytest.fixture(params=["sqlite", "postgres"])
def store(request):
    """An empty one of each kind."""
    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    with closing(Store(url)) as opened:
        yield opened
