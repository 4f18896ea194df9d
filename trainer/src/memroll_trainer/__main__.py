"""Makes `python -m memroll_trainer` the same as `memroll-trainer`."""

import sys

from memroll_trainer._cli import main

if __name__ == "__main__":
    sys.exit(main())
