"""The clients of a team's daemon, over HTTP and through their commands."""

import os
from unittest.mock import patch

from tests.support.cli import shunt


class Member:
    def __init__(self, name, *options):
        """Adds its token to the test's store."""
        self.name = name
        self.token = shunt("token", "add", name, *options).out.strip()
        self.headers = {"x-shunt-token": self.token}
        self.daemon = None

    def ask(self, route, **arguments):
        return self.daemon.post(arguments, f"/team/{route}", self.headers)

    def turn(self, body, headers=None, **identity):
        return self.daemon.post(body, headers=self.headers | (headers or {}), **identity)

    def sign_in(self):
        """The header with its dashboard cookie."""
        traded = self.daemon.get(f"/ui?key={self.ask('ui').json['key']}")
        return {"cookie": traded.headers["set-cookie"].partition(";")[0]}

    def shunt(self, *arguments, **options):
        with patch.dict(os.environ, SHUNT_URL=self.daemon.url, SHUNT_TOKEN=self.token):
            return shunt(*arguments, **options)
