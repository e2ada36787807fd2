"""Makes the harness importable as `bench`. It is not shipped, so no install provides it."""

import importlib.util
import sys
from pathlib import Path

# Putting the root on sys.path would also expose the library's folders under false names.
_spec = importlib.util.spec_from_file_location(
    "bench", Path(__file__).parents[2] / "bench" / "__init__.py"
)
sys.modules["bench"] = importlib.util.module_from_spec(_spec)
