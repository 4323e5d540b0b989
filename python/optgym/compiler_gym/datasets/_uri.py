"""The name of a benchmark, in its parts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qs, urlencode, urlsplit

_SCHEMES = ("benchmark://", "generator://")


def short(name: object) -> str:
    """The name without either of the two schemes that mean nothing to optgym."""
    text = str(name)
    return text.partition("://")[2] if text.startswith(_SCHEMES) else text


class BenchmarkUri(str):
    """`scheme://dataset/path?params#fragment`. It is a string, which equals its form without `benchmark://`."""

    scheme: str
    dataset: str
    path: str
    params: dict[str, list[str]]
    fragment: str

    def __new__(
        cls,
        scheme: str,
        dataset: str,
        path: str,
        params: Mapping[str, list[str]] | None = None,
        fragment: str = "",
        *,
        _text: str | None = None,
    ) -> BenchmarkUri:
        query = urlencode(params or {}, doseq=True)
        slash = "/" if path and not path.startswith("/") else ""
        text = f"{scheme}://{dataset}{slash}{path}{'?' * bool(query)}{query}{'#' * bool(fragment)}{fragment}"
        uri = super().__new__(cls, text if _text is None else _text)
        vars(uri).update(
            scheme=scheme, dataset=dataset, path=path, params=dict(params or {}), fragment=fragment
        )
        return uri

    @classmethod
    def from_string(cls, uri: Any) -> BenchmarkUri:
        """Reads one. With no scheme, it has `benchmark`."""
        scheme, has_scheme, rest = str(uri).partition("://")
        parts = urlsplit(f"//{rest if has_scheme else scheme}")
        scheme = scheme if has_scheme and scheme else "benchmark"
        return cls(scheme, parts.netloc, parts.path, parse_qs(parts.query), parts.fragment)

    @classmethod
    def _of_name(cls, name: str) -> BenchmarkUri:
        """A path stays as it is, so that it still names its file."""
        dataset = name.split("/")[0]
        if "://" in name or ("-v" in dataset and dataset.rpartition("-v")[2].isdigit()):
            return cls.from_string(name)
        return cls("file", "", name, _text=name)

    @staticmethod
    def canonicalize(uri: str) -> str:
        return str(BenchmarkUri.from_string(uri))

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a BenchmarkUri cannot be changed; make another")

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (vars(self), str(self))

    def __repr__(self) -> str:
        return str(self)

    def __eq__(self, other: object) -> bool:
        return (
            str(self).removeprefix(_SCHEMES[0]) == str(other).removeprefix(_SCHEMES[0])
            or short(self) == other
        )

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


def _restored(parts: dict[str, Any], text: str) -> BenchmarkUri:
    return BenchmarkUri(**parts, _text=text)
