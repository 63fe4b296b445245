"""Rewrites the generated files of this checkout."""

import shutil
from pathlib import Path

from tools.generate.files import FOLDERS, generated_files


def main() -> None:
    root = Path(__file__).parents[2]
    files = generated_files()
    for folder in FOLDERS:
        shutil.rmtree(root / folder, ignore_errors=True)
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
