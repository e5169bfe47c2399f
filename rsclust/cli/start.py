"""The program's entry point, which imports nothing until Ctrl-C can no longer print a traceback."""

import signal


def start() -> None:
    # There is nothing to clean up yet, so the system may simply end the process.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    from rsclust.cli.main import main

    main()
