"""Fetching a file that a script names."""

from __future__ import annotations

import hashlib
import time
import urllib.error
import urllib.request
from collections.abc import Iterable

from optgym.compiler_gym._process import cache_path
from optgym.compiler_gym.errors import DownloadFailed, TooManyRequests
from optgym.errors import InvalidArgumentError


def _fetch(url: str, sha256: str | None) -> bytes:
    try:
        with urllib.request.urlopen(url, timeout=300) as reply:
            data: bytes = reply.read()
    except urllib.error.HTTPError as error:
        raise (TooManyRequests if error.code == 429 else DownloadFailed)(f"{url}: {error}") from None
    except OSError as error:
        raise DownloadFailed(f"{url}: {error}") from None
    if sha256 and (actual := hashlib.sha256(data).hexdigest()) != sha256:
        raise DownloadFailed(f"Checksum of download does not match: {url} has {actual}, not {sha256}")
    return data


def download(urls: str | Iterable[str], sha256: str | None = None, max_retries: int = 5) -> bytes:
    """The bytes at the first address that has them. With a checksum they are checked, and kept in the cache.

    If a server has had too many requests, all are tried again after a pause.
    """
    if not (urls := [urls] if isinstance(urls, str) else list(urls)):
        raise InvalidArgumentError("No URLs to download")
    kept = cache_path(f"downloads/{sha256}")
    if sha256 and kept.is_file() and hashlib.sha256(data := kept.read_bytes()).hexdigest() == sha256:
        return data
    for attempt in range(max(max_retries, 1)):
        time.sleep(2**attempt - 1)
        failures = []
        for url in urls:
            try:
                data = _fetch(url, sha256)
            except DownloadFailed as failure:
                failures.append(failure)
                continue
            if sha256:
                kept.parent.mkdir(parents=True, exist_ok=True)
                kept.write_bytes(data)
            return data
        if not any(isinstance(each, TooManyRequests) for each in failures):
            break
    raise failures[-1]
