"""`python -m mmn_tf` is the `mmn` command."""

import sys

from mmn_tf.cli.main import main

sys.exit(main())
