"""`python -m firth`."""

from firth.cli.main import main

main()
