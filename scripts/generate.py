"""Writes the generated files. With --check, only says whether they are current."""

import sys
from pathlib import Path

import yaml

from gpuweave.shared.api.crds import definitions

CRDS = Path(__file__).parent.parent / "deploy/chart/templates/crds.yaml"


def main() -> None:
    text = "# Generated from shared/api by `make generate`.\n" + yaml.safe_dump_all(
        definitions(), sort_keys=False, width=100
    )
    if "--check" not in sys.argv:
        CRDS.write_text(text)
    elif CRDS.read_text() != text:
        sys.exit(f"{CRDS.name} is out of date: run `make generate`")


if __name__ == "__main__":
    main()
