"""Compares versions with requirements, where `packaging` may not be installed."""

import operator
import re

_ORDER = {">=": operator.ge, "<=": operator.le, "<": operator.lt, ">": operator.gt}
_STAGES = {"dev": -4, "a": -3, "b": -2, "rc": -1, "post": 1}
_LENGTH = 8


def numbers(text: str) -> tuple[int, ...]:
    """The first dotted number in `text`, for comparing."""
    match = re.search(r"\d+(\.\d+)*", text)
    return tuple(map(int, match[0].split("."))) if match else ()


def key(version: str) -> tuple[int, ...]:
    """Sorts normalised versions."""
    stages = re.findall(r"(dev|a|b|rc|post)(\d+)", version.partition("+")[0])
    later = [part for stage, number in stages for part in (_STAGES[stage], int(number))]
    return (*numbers(version), *[0] * _LENGTH)[:_LENGTH] + (*later, *[0] * 6)[:6]


def satisfies(version: str, requirement: str) -> bool:
    clauses = re.findall(r"([<>]=?|[=!~]=)=?\s*(\d[\w.*]*)", requirement.partition(";")[0])
    return all(_holds(version, sign, bound) for sign, bound in clauses)


def _holds(version: str, sign: str, bound: str) -> bool:
    ours, theirs, release = key(version), key(bound), numbers(bound)
    if sign == "~=":
        return ours >= theirs and ours[: len(release) - 1] == release[:-1]
    if sign in ("==", "!="):
        is_same = ours[: len(release)] == release if bound.endswith("*") else ours == theirs
        return is_same == (sign == "==")
    if sign == "<" and not any(theirs[_LENGTH:]):  # 2.0rc1 is not below 2
        return ours[:_LENGTH] < theirs[:_LENGTH]
    return bool(_ORDER[sign](ours, theirs))
