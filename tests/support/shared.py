"""Real inputs that live outside the repository. Tests that need them skip without them."""

from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT.parent / "shared" / "data"

needs_shared = pytest.mark.skipif(not DATA.is_dir(), reason="../shared/data is absent")
