"""Where a project's workflows install splitwheel from: never an index, by name."""

import json
import re
from importlib import metadata
from urllib.parse import urlsplit

from splitwheel.errors import InputError

_URL_OR_PATH = re.compile(r"(splitwheel\s*@\s*)?(git\+)?(https|ssh|file)://\S+|\.{0,2}/.+")


def checked(source: str) -> str:
    """`source`, if it is empty, a URL or a path."""
    if source and not _URL_OR_PATH.fullmatch(source):
        raise InputError(
            f"The workflows cannot install splitwheel from {source!r}: that is no https or ssh URL "
            "and no path, and a name on an index may be anyone's.",
            "Give one like git+https://HOST/REPOSITORY@COMMIT#subdirectory=ci, "
            "or ./tools/splitwheel.whl.",
        )
    if re.search(r"://[^/@]*:[^/@]*@", source):
        raise InputError(
            "The source of splitwheel holds a password, and would be written into the project.",
            "Give it without one.",
        )
    return source


def of_this_install() -> str:
    """The remote URL that this splitwheel was installed from (PEP 610), or else nothing."""
    try:
        record = json.loads(metadata.distribution("splitwheel").read_text("direct_url.json") or "")
    except (metadata.PackageNotFoundError, ValueError):
        return ""
    url: str = record["url"]
    if urlsplit(url).scheme not in ("https", "ssh"):
        return ""
    fragment = []
    if vcs := record.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    elif digest := record.get("archive_info", {}).get("hashes", {}).get("sha256"):
        fragment.append(f"sha256={digest}")
    if folder := record.get("subdirectory"):
        fragment.append(f"subdirectory={folder}")
    return f"{url}#{'&'.join(fragment)}".rstrip("#")
