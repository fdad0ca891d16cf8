import sys

from opprof.cli import main

sys.exit(main())
