import sys

from bm_quantum.cli import main

sys.exit(main())
