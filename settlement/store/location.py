"""Reads the `url` of a ledger, without ever repeating a password."""

import os
import re
from typing import NamedTuple

from settlement.domain.errors import InvalidArgument, InvalidURL
from settlement.domain.identity import checked_name

_SCHEME = re.compile(r"([a-z][a-z0-9]+)(?:\+\w+)?:(/+)(.*)", re.IGNORECASE | re.DOTALL)
_CONNINFO = re.compile(r"(?:^|\s)(?:host|hostaddr|dbname|user|password|service)\s*=")
# A mistyped URL must not become the name of a new file, least of all with a password in it.
_MISTYPED = re.compile(r"://|:.*@|^(?:file|sqlite|postgres|postgresql):", re.IGNORECASE | re.DOTALL)
_HOST = re.compile(r"(?:\[[^]]*\]|[^:]*)(?::\d*)?")
_ASYNCPG_SSL = re.compile(r"(?<=[?&])ssl(?==(?:disable|allow|prefer|require|verify-))")
_EXPECTED = "give a file path, or postgresql://user@host/database"


class Location(NamedTuple):
    """An absolute path to a SQLite file, or a libpq connection string and a schema."""

    address: str
    is_postgres: bool
    schema: str | None = None

    def __repr__(self) -> str:
        return "the PostgreSQL database" if self.is_postgres else repr(self.address)


def locate(url: str | os.PathLike[str], schema: str | None) -> Location:
    if not isinstance(url, str | os.PathLike):
        raise InvalidURL(f"the ledger's location cannot be a {type(url).__name__}; {_EXPECTED}")
    text = os.fsdecode(url)
    if re.search("[\0\ud800-\udc7f\udd00-\udfff]", text):  # The others stand for a file's bytes.
        raise InvalidURL(f"the ledger's location holds NUL or a lone surrogate; {_EXPECTED}")
    if not isinstance(url, str):
        return _file(text, schema)
    text = text.strip()
    if found := _SCHEME.fullmatch(text):
        scheme, slashes, rest = found[1].lower(), found[2], found[3]
        if scheme == "sqlite" and len(slashes) >= 3 and "?" not in rest:
            return _file(slashes[3:] + rest, schema)
        if scheme not in ("postgresql", "postgres") or len(slashes) < 2:
            raise InvalidURL(f"cannot open this {scheme}:{slashes} URL; {_EXPECTED}")
        _check_password(slashes[2:] + rest)
        rest = _ASYNCPG_SSL.sub("sslmode", rest)
        return _server(f"postgresql:{slashes}{rest}", schema)
    if "://" not in text and _CONNINFO.search(text):
        return _server(text, schema)
    if _MISTYPED.search(text):
        raise InvalidURL(f"cannot read the URL's scheme; {_EXPECTED}")
    return _file(text, schema)


def _check_password(url: str) -> None:
    """Refuse what libpq would misread: it names a host or port, and so the password, in errors."""
    if re.search(r"@[^?]*@|^[^@?]*/[^@?]*@|^[^@/?]*:[^@/?]*\?[^=]*@", url):
        raise InvalidURL("write @, / and ? in the URL's password as %40, %2F and %3F")
    hosts = re.split("[/?]", re.sub("^[^@/]*@", "", url))[0]
    if not all(map(_HOST.fullmatch, hosts.split(","))):
        raise InvalidURL("the URL's port is not a number; write user:password@host:port")


def _server(address: str, schema: str | None) -> Location:
    if schema is not None and len(checked_name(schema, "schema").encode()) > 63:
        raise InvalidArgument("PostgreSQL allows a schema's name at most 63 bytes")
    return Location(address, is_postgres=True, schema=schema)


def _file(path: str, schema: str | None) -> Location:
    if not path:
        raise InvalidURL(f"the ledger's location is empty; {_EXPECTED}")
    if path == ":memory:":
        raise InvalidURL(f"a ledger in memory would lose its results; {_EXPECTED}")
    if schema is not None:
        raise InvalidArgument("schema= is for PostgreSQL; a SQLite ledger is its whole file")
    return Location(os.path.abspath(os.path.expanduser(path)), is_postgres=False)
