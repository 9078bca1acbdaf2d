"""`python -m scorelab`, for when the scorelab command is not on the PATH."""

import sys

from scorelab.cli import main

sys.exit(main())
