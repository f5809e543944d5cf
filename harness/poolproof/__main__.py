import sys

from poolproof.cli import main

sys.exit(main())
