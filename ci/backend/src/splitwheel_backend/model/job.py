"""The job: what splitwheel tells a backend to build, and with which compilers."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from splitwheel_backend.model import files
from splitwheel_backend.model.errors import InputError

PRIVATE_FOLDER = ".splitwheel"
FILE = f"{PRIVATE_FOLDER}/job.json"  # in the root of the staged project
SCHEMA = 2

# Schema 1 is read by the copies of the backend that splitwheel 0.1 put into projects. It has no
# "schema" key, and any key but these is an error there.
_KEYS_OF_SCHEMA_1 = (
    *("variant", "platform", "toolkit", "architectures"),
    *("path", "environment", "defines", "build_dir"),
)


@dataclass(frozen=True)
class Job:
    variant: str
    platform: str
    toolkit: str | None = None  # the release of the nvcc that will run
    architectures: list[str] = field(default_factory=list)
    path: list[str] = field(default_factory=list)  # goes in front of PATH
    environment: dict[str, str] = field(default_factory=dict)
    defines: dict[str, str] = field(default_factory=dict)  # for CMake
    build_dir: str = ""
    sites: list[str] = field(default_factory=list)  # where the needed wheels are installed


def write(job: Job, root: Path, schema: int = SCHEMA) -> None:
    values = asdict(job)
    if schema == 1:
        document = {key: values[key] for key in _KEYS_OF_SCHEMA_1}
    else:
        document = {"schema": schema, **values}
    (root / FILE).parent.mkdir(exist_ok=True)
    (root / FILE).write_text(json.dumps(document, indent=2), encoding="utf-8")


def read(root: Path) -> Job | None:
    """None under plain pip, where nobody has written one."""
    file = root / FILE
    if not file.is_file():
        return None
    try:
        values = json.loads(files.read(file))
        if (schema := values.pop("schema", 1)) != SCHEMA:
            raise ValueError(f"its schema is {schema}, and this backend reads {SCHEMA}")
        return Job(**values)
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"{file} is not a job for this backend: {error}.",
            "Another release of splitwheel left it there. Delete it.",
        ) from error
