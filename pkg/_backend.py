# Managed by splitwheel. It leads pip from "pkg" to the backend in this repository,
# which backend-path cannot do: that may not leave the package's folder.
# fmt: off
import sys
from pathlib import Path

sys.path.insert(0, str((Path(__file__).parent / "../ci/backend/src").resolve()))

from splitwheel_backend import *  # noqa: F403
