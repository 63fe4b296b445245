"""The machine's own Chromium under Playwright, for the tests and the README's screenshot."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager

from playwright.sync_api import Browser, sync_playwright

NAMES = ("chromium", "chromium-browser", "google-chrome")
_LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


def find_chromium() -> str | None:
    return next(filter(None, map(shutil.which, NAMES)), None)


@contextmanager
def chromium(program: str) -> Iterator[Browser]:
    arguments = [_LOOPBACK_ONLY, "--disable-quic", "--no-proxy-server"]
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=program, args=arguments)) as browser,
    ):
        yield browser
