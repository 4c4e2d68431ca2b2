"""`python -m polykern`."""

from polykern._cli import main

if __name__ == "__main__":
    main(prog_name="polykern")
