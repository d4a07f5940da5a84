"""A library wheel's bill of materials, in CycloneDX 1.6 (PEP 770)."""

from email.message import Message
from typing import Any

from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from splitwheel.build.licences import Licence
from splitwheel_backend.model.builds import LibraryBuild
from splitwheel_backend.model.names import SHARED_LIBRARY


def sbom(
    target: LibraryBuild, metadata: Message, sha256: dict[str, str], vendored: dict[str, Licence]
) -> dict[str, Any]:
    """The libraries in the wheel, vendored ones included, and the wheels that it requires."""
    purl = f"pkg:pypi/{canonicalize_name(metadata['Name'])}@{metadata['Version']}"
    wheel: dict[str, Any] = {
        "type": "library",
        "bom-ref": purl,
        "purl": purl,
        "name": metadata["Name"],
        "version": metadata["Version"],
    }
    if licence := metadata["License-Expression"]:
        wheel["licenses"] = [{"expression": licence}]
    components = [
        {
            "type": "library",
            "bom-ref": name,
            "name": name.rpartition("/")[2],
            "hashes": [{"alg": "SHA-256", "content": digest}],
            **_stated(vendored.get(name, Licence())),
        }
        for name, digest in sha256.items()
        if SHARED_LIBRARY.search(name)
    ]
    components += map(_required, metadata.get_all("Requires-Dist", []))
    toolkit = {"type": "application", "name": "CUDA Toolkit", "version": target.variant.toolkit}
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "component": wheel,
            "tools": {"components": [toolkit] if target.variant.toolkit else []},
        },
        "components": components,
        "dependencies": [{"ref": purl, "dependsOn": [item["bom-ref"] for item in components]}],
    }


def _stated(licence: Licence) -> dict[str, Any]:
    stated: dict[str, Any] = {"version": licence.version} if licence.version else {}
    try:
        stated["licenses"] = [{"expression": canonicalize_license_expression(licence.name)}]
    except InvalidLicenseExpression:
        if licence.name or licence.texts:
            name = licence.name or f"the terms in {', '.join(licence.texts)}"
            stated["licenses"] = [{"license": {"name": name}}]
    return stated


def _required(text: str) -> dict[str, Any]:
    requirement = Requirement(text)
    return {
        "type": "library",
        "bom-ref": text,
        "name": requirement.name,
        "purl": f"pkg:pypi/{canonicalize_name(requirement.name)}",
        "scope": "optional" if requirement.marker else "required",
    }
