"""The entry point of `python -m outfold`."""

from outfold.cli import main

if __name__ == "__main__":
    main()
