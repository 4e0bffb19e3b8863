"""Reads the `url` of a ledger, without ever repeating a password."""

import os
import re
from typing import NamedTuple

from settlement.domain.errors import InvalidArgument, InvalidURL
from settlement.domain.identity import checked_name

_SCHEME = re.compile(r"([a-z][a-z0-9]+)(?:\+\w+)?:(/+)(.*)", re.IGNORECASE | re.DOTALL)
_CONNINFO = re.compile(r"(?:^|\s)(?:host|hostaddr|dbname|user|password|service)\s*=")
_EXPECTED = "give a file path, or postgresql://user@host/database"


class Location(NamedTuple):
    """An absolute path to a SQLite file, or a libpq connection string and a schema."""

    address: str
    is_postgres: bool
    schema: str | None = None

    def __repr__(self) -> str:
        return "the PostgreSQL database" if self.is_postgres else repr(self.address)


def locate(url: str | os.PathLike[str], schema: str | None) -> Location:
    if isinstance(url, os.PathLike):
        return _file(os.fspath(url), schema)
    if not isinstance(url, str):
        raise InvalidURL(f"the ledger's location cannot be a {type(url).__name__}; {_EXPECTED}")
    url = url.strip()
    if found := _SCHEME.fullmatch(url):
        scheme, slashes, rest = found[1].lower(), found[2], found[3]
        if scheme == "sqlite" and len(slashes) >= 3:
            return _file(slashes[3:] + rest, schema)
        if scheme not in ("postgresql", "postgres") or len(slashes) < 2:
            raise InvalidURL(f"cannot open a {scheme}:{slashes} URL; {_EXPECTED}")
        # libpq would take part of such a password for the host, and name it in its errors.
        if re.search(r"@[^?]*@|^[^@?]*/[^@?]*@|^[^@/?]*:[^@/?]*\?[^=]*@", slashes[2:] + rest):
            raise InvalidURL("write @, / and ? in the URL's password as %40, %2F and %3F")
        url = f"postgresql:{slashes}{rest}"
    elif "://" in url:
        raise InvalidURL(f"cannot read the URL's scheme; {_EXPECTED}")
    elif not _CONNINFO.search(url):
        return _file(url, schema)
    if schema is not None and len(checked_name(schema, "schema").encode()) > 63:
        raise InvalidArgument("PostgreSQL allows a schema's name at most 63 bytes")
    return Location(url, is_postgres=True, schema=schema)


def _file(path: str, schema: str | None) -> Location:
    if not path or "\0" in path:
        raise InvalidURL(f"the ledger's location is empty or holds NUL; {_EXPECTED}")
    if path == ":memory:":
        raise InvalidURL(f"a ledger in memory would lose its results; {_EXPECTED}")
    if schema is not None:
        raise InvalidArgument("schema= is for PostgreSQL; a SQLite ledger is its whole file")
    return Location(os.path.abspath(os.path.expanduser(path)), is_postgres=False)
