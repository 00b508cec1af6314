"""`python -m anchorcli`."""

from anchorcli.cli.app import run

run()
