"""What kubeloop promises to keep: how it is found, compared with `promised.txt`, and documented."""

import configparser
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROMISED = Path(__file__).with_name("promised.txt")
REFERENCE = ROOT / "docs" / "api.md"
UPDATE = "make api"

SETUP = configparser.ConfigParser()
SETUP.read(ROOT / "setup.cfg")
