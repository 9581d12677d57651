"""`python -m biocv` is the `biocv` command."""

import sys

from biocv.cli import main

if __name__ == "__main__":
    sys.exit(main())
