"""`python -m derain_core` is the `derain` command."""

from derain_core.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
