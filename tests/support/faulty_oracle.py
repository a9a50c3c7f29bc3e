"""As `tests.support.faulty`, with the boundaries of an Oracle target. Its first argument is SIGKILL or SIGSTOP."""

import signal
import sys

from datatrans.databases.oracle.load.load import OracleLoad
from datatrans.databases.oracle.target import OracleTarget
from datatrans_console.main import main
from tests.support.faulty import BOUNDARIES, strike_at

if __name__ == "__main__":
    BOUNDARIES.update(
        loaded=(OracleLoad, "finish", "after"),
        cleared=(OracleTarget, "commit", "before"),
        committed=(OracleTarget, "commit", "after"),
    )
    number = signal.Signals[sys.argv.pop(1)]
    for name in BOUNDARIES:
        strike_at(name, number)
    main()
