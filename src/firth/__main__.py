"""`python -m firth`."""

from firth.cli.main import main

if __name__ == "__main__":  # a server's workers import this too
    main()
