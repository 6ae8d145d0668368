"""`python -m gematlas.app`: the command line, also where the package is not installed."""

from gematlas.app.cli import main

main()
