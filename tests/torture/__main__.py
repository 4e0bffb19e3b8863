"""Harm the users of a ledger and its database, then check every acknowledgement. On loopback."""

import argparse
import sys

from tests.torture.harms import PER_THOUSAND_KILLS
from tests.torture.plants import BUGS

DATABASES = ("sqlite", "postgres")


def parse():
    parser = argparse.ArgumentParser(
        prog="python -m tests.torture",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--database", choices=[*DATABASES, "both"], default="both", help="what to run on")
    add("--seed", type=int, default=1, help="decides the work and the order of the harm")
    add("--results", type=int, default=100_000, help="at least so many are acknowledged")
    add("--kills", type=int, default=1000, help="the other kinds of harm scale with this")
    add("--only", nargs="*", choices=PER_THOUSAND_KILLS, help="do no other kinds of harm")
    add("--seconds", type=float, default=3600, help="fail if a database takes longer")
    add("--lease", type=float, default=1, help="seconds")
    add("--plant", choices=BUGS, help="a bug that the checker must catch")
    add("--library", metavar="DIRECTORY", help="torture the library in another checkout")
    return parser.parse_args()


def main():
    options = parse()
    if options.library:
        sys.path.insert(0, options.library)
    from tests.torture.run import torture  # The first import of the library.

    if options.plant:
        BUGS[options.plant]()
    names = DATABASES if options.database == "both" else [options.database]
    verdicts = [torture(options, name) for name in names]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
