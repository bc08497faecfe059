"""`python -m kwfast` is the `kwfast` command."""

from kwfast.cli.main import main

if __name__ == "__main__":
    main()
