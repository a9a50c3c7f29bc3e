"""As `tests.support.faulty`, with the boundaries of an Oracle target. Its first argument is SIGKILL or SIGSTOP."""

import signal
import sys

from datatrans.databases.oracle.methods.base import OracleMethod
from datatrans.databases.oracle.transaction import OracleTransaction
from datatrans_console.main import main
from tests.support.faulty import BOUNDARIES, strike_at

if __name__ == "__main__":
    BOUNDARIES.update(
        # Every method's `publish` ends with this.
        loaded=(OracleMethod, "_complete", "after"),
        cleared=(OracleTransaction, "commit", "before"),
        committed=(OracleTransaction, "commit", "after"),
    )
    number = signal.Signals[sys.argv.pop(1)]
    for name in BOUNDARIES:
        strike_at(name, number)
    main()
