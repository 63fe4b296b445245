"""Writes the README's screenshot: the page of the example session, under the built-in config."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tools.chromium import NAMES, chromium, find_chromium

ROOT = Path(__file__).parents[1]
PICTURE = ROOT / "docs" / "images" / "session.png"


def main() -> None:
    if not (program := find_chromium()):
        sys.exit(f"none of {', '.join(NAMES)} is on the PATH")
    with TemporaryDirectory() as home, chromium(program) as browser:
        report, example = Path(home, "example.html"), ROOT / "examples" / "session.json"
        subprocess.run(
            [sys.executable, "-m", "shunt", "replay", example, "--html", report],
            env={"SHUNT_HOME": home, "PATH": os.defpath},
            stdout=subprocess.DEVNULL,
            check=True,
        )
        page = browser.new_page(viewport={"width": 1280, "height": 996})
        page.goto(f"{report.as_uri()}#sessions")
        page.locator("table.sessions tbody a").click()
        page.screenshot(path=PICTURE)
    print(f"Wrote {PICTURE}")


if __name__ == "__main__":
    main()
