"""What can be wrong with an installation."""

from dataclasses import dataclass, field

from .._install import PACKAGE, LoadError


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
        error = LoadError(f"{self}\nFor a full report, run: python -m {PACKAGE}", name=PACKAGE)
        vars(error)["_problem"] = self
        return error


def problem_of(error: LoadError) -> Problem:
    problem: Problem = vars(error)["_problem"]
    return problem
