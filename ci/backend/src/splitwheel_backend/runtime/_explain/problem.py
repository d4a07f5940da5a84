"""What can be wrong with an installation."""

import sys
from dataclasses import dataclass, field

from .._install import PACKAGE, LoadError
from .._repair import shell


@dataclass
class Problem:
    """`code` is its heading in the troubleshooting page. Only an error means a broken install."""

    code: str
    message: str
    advice: str = ""
    commands: list[str] = field(default_factory=list)
    severity: str = "error"

    def __str__(self) -> str:
        lines = [self.message, self.advice, *(f"    {command}" for command in self.commands)]
        return "\n".join(filter(None, lines))

    def error(self) -> LoadError:
        text = str(self)
        if not getattr(sys, "frozen", False):
            text += f"\nFor a full report, run: {shell.line([[sys.executable, '-m', PACKAGE]])}"
        error = LoadError(text, name=PACKAGE)
        vars(error)["_problem"] = self
        return error


def problem_of(error: LoadError) -> Problem:
    problem: Problem = vars(error)["_problem"]
    return problem
