import sys

import yaml

from . import load

yaml.safe_dump_all(load(), sys.stdout, sort_keys=False)
