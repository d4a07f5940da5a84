"""The edit that makes an existing Python package take its library from the library wheel.

What the package did before stays as a fallback, for an install that its own backend made.
"""

import ast
import difflib
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

_RETURN_A_HANDLE = {"CDLL", "LoadLibrary", "load_library"}
_OPENERS = {*_RETURN_A_HANDLE, "PyDLL", "WinDLL", "dlopen"}
_FILE_CHECKS = {"exists", "isfile", "is_file", "glob", "access", "find_library"}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_FALLBACK = "except ModuleNotFoundError:  # built without splitwheel"


@dataclass(frozen=True)
class Libraries:
    module: str  # whose load_library() loads them
    # Each one's name without "lib" and suffix, and whether every variant has that name.
    names: dict[str, bool]


@dataclass
class Edit:
    diff: str = ""  # for `git apply` or `patch -p1`
    unclear: list[tuple[Path, int]] = field(default_factory=list)  # openers that were left alone


def suggest(files: Iterable[Path], first: Path | None, libraries: Libraries, root: Path) -> Edit:
    """`first` is the module that runs first. The diff's paths start at `root`."""
    modules = [module for file in files if (module := _Module.read(file))]
    if any(re.search(rf"\b(import|from) {libraries.module}\b", item.text) for item in modules):
        return Edit()
    openers = [_Opener(module, call) for module in modules for call in module.openers()]
    named = {opener: name for opener in openers if (name := opener.library(libraries))}
    others = [opener for opener in openers if opener not in named and not opener.is_foreign]
    if not named and len(others) == 1 and len(libraries.names) == 1:
        named = {others.pop(): next(iter(libraries.names))}
    edit = Edit(unclear=[(opener.module.file, opener.call.lineno) for opener in others])
    for module in modules:
        lines, end = list(module.lines), len(module.lines) + 1
        for opener in (item for item in reversed(named) if item.module is module):
            name = f'"{named[opener]}"' if libraries.names[named[opener]] else ""
            start, stop, text = opener.rewritten(libraries.module, name)
            if stop > end:  # it shares a statement with the one after it
                edit.unclear.append((module.file, opener.call.lineno))
            else:
                lines[start:stop], end = [text], start
        if not named and module.file == first:
            load = f"try:\n    import {libraries.module}\n    {libraries.module}.load_library()\n"
            lines.insert(module.first_statement(), f"{load}{_FALLBACK}\n    pass\n")
        edit.diff += module.diff("".join(lines), root)
    return edit


class _Module:
    def __init__(self, file: Path, text: str) -> None:
        self.file, self.text, self.tree = file, text, ast.parse(text.lstrip("\ufeff"))
        self.lines = _lines(text.replace("\r\n", "\n").removesuffix("\n") + "\n" if text else "")
        nodes = list(ast.walk(self.tree))
        self.parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
        self.functions = {node.name: node for node in nodes if isinstance(node, _FUNCTIONS)}

    @classmethod
    def read(cls, file: Path) -> "_Module | None":
        try:
            return cls(file, file.read_bytes().decode())
        except (SyntaxError, ValueError):  # a template, or a newer Python's syntax
            return None

    def openers(self) -> list[ast.Call]:
        calls = [node for node in ast.walk(self.tree) if isinstance(node, ast.Call) and node.args]
        # A function of the module's own that has such a name holds the real call.
        found = [call for call in calls if ast.unparse(call.func) not in self.functions]
        return sorted((c for c in found if _called(c) in _OPENERS), key=lambda call: call.lineno)

    def first_statement(self) -> int:
        """The index of the first line before which an import may stand."""
        last = 0
        for node in self.tree.body:
            is_docstring = node is self.tree.body[0] and ast.get_docstring(self.tree) is not None
            if not (is_docstring or getattr(node, "module", None) == "__future__"):
                return min(item.lineno for item in (node, *getattr(node, "decorator_list", ()))) - 1
            last = _end(node)
        return last

    def source(self, node: ast.stmt) -> str:
        return "".join(self.lines[node.lineno - 1 : _end(node)])

    def diff(self, changed: str, root: Path) -> str:
        if changed == "".join(self.lines):
            return ""
        name = self.file.relative_to(root if self.file.is_relative_to(root) else self.file.anchor)
        after = _lines(changed.replace("\n", "\r\n") if "\r\n" in self.text else changed)
        old, new = (f"{side}/{name.as_posix()}" for side in "ab")
        return "".join(
            line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
            for line in difflib.unified_diff(_lines(self.text), after, old, new, n=1)
        )


class _Opener:
    """A call that opens a shared library."""

    def __init__(self, module: _Module, call: ast.Call) -> None:
        self.module, self.call = module, call
        self.around: list[ast.stmt] = []  # the statements that hold it, from the inside out
        node: ast.AST = call
        while not isinstance(node := module.parents[node], (*_FUNCTIONS, ast.Module, ast.ClassDef)):
            self.around += [node] if isinstance(node, ast.stmt) else []
        self.sources = list(self._sources())
        self.variables = {name for source in self.sources for name in _names(source)}
        self.variables &= _names(module.tree, ast.Store)
        constants = (item for source in self.sources for item in ast.walk(source))
        self.texts = [str(item.value) for item in constants if isinstance(item, ast.Constant)]

    def _sources(self) -> Iterator[ast.AST]:
        """Its arguments, and all in the module that they are computed from."""
        pending: list[ast.AST] = list(self.call.args)
        seen: set[str] = set()
        for source in pending:
            yield source
            new = _names(source) - seen
            seen |= new
            pending += [self.module.functions[name] for name in new & self.module.functions.keys()]
            for node in ast.walk(self.module.tree):
                if isinstance(node, ast.For) and _names(node.target) & new:
                    pending.append(node.iter)
                elif isinstance(node, ast.Assign | ast.AnnAssign) and _names(node, ast.Store) & new:
                    pending += [node.value] if node.value else []

    def library(self, libraries: Libraries) -> str | None:
        words = {word for text in self.texts for word in re.findall(r"[\w+-]+", text)}
        for is_exact in (True, False):
            # A bare name may be that of a folder, so it counts only if no file is named.
            for prefix in ("lib", ""):
                found = [
                    name
                    for name in libraries.names
                    if prefix + name in words
                    # The rest of the name may be computed, like libfoo_cuda{major}.
                    or (not is_exact and any(_starts(prefix + name, word) for word in words))
                ]
                if found and (prefix or not self.is_foreign):
                    return min(found, key=len)
        return None

    @property
    def is_foreign(self) -> bool:
        """Whether it names a library outright. If that is none of ours, it is someone else's."""
        is_literal = isinstance(self.call.args[0], ast.Constant)
        return is_literal or any(re.search(r"\blib\w+\.so", text) for text in self.texts)

    def rewritten(self, loader: str, argument: str) -> tuple[int, int, str]:
        """The range of lines to replace, and their new text."""
        module, statement = self.module, self.around[0]
        searches = [node for node in self.around[1:] if self._is_search(node)]
        outer = searches[-1] if searches else statement
        old, kept = self._checks_before(outer)
        indent = module.lines[outer.lineno - 1][: outer.col_offset].rstrip(":;")
        indent = indent if indent.isspace() else ""

        new = [self._with_handle(statement, f"{loader}.load_library({argument})")]
        if outer is not statement:
            block = _block(module, statement)
            new += [
                textwrap.dedent(module.source(node))
                for node in block[block.index(statement) + 1 :]
                if not isinstance(node, ast.Break | ast.Continue)
                and not _names(node) & self.variables
            ]
        unit = "\t" if "\t" in indent else "    "
        text = "".join(
            [
                *kept,
                f"{indent}try:\n",
                textwrap.indent(f"import {loader}\n{''.join(new)}", indent + unit),
                f"{indent}{_FALLBACK}\n",
                textwrap.indent("".join(map(module.source, old)), unit),
            ]
        )
        return old[0].lineno - 1, _end(old[-1]), text

    def _is_search(self, node: ast.stmt) -> bool:
        """A loop over places, or a test of one."""
        if isinstance(node, ast.For):
            return bool(_names(node.target) & self.variables)
        return isinstance(node, ast.If) and bool(_names(node.test) & self.variables)

    def _checks_before(self, outer: ast.stmt) -> tuple[list[ast.stmt], list[str]]:
        """The statements of the fallback, and the lines among them that must run either way."""
        block = _block(self.module, outer)
        position = block.index(outer)
        moved: list[ast.stmt] = []
        computed: set[str] = set()
        for node in block[:position]:
            if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
                continue
            if _names(node) & computed or (_names(node) & self.variables and self._may_fail(node)):
                moved.append(node)
                computed |= _names(node, ast.Store)
        moved.append(outer)
        # A search that found nothing may go on to say so.
        for node in block[position + 1 : position + 2]:
            if isinstance(node, ast.Raise) and outer is not self.around[0]:
                moved.append(node)
        taken = {line for node in moved for line in range(node.lineno - 1, _end(node))}
        between = range(moved[0].lineno - 1, _end(moved[-1]))
        return moved, [self.module.lines[line] for line in between if line not in taken]

    def _may_fail(self, node: ast.AST, depth: int = 3) -> bool:
        """Whether it can stop the import because the library's file is not there."""
        functions = self.module.functions
        for item in ast.walk(node):
            if isinstance(item, ast.Raise | ast.Assert | ast.Return):
                return True
            if isinstance(item, ast.Call):
                name = _called(item)
                if name in {*_FILE_CHECKS, "exit"}:
                    return True
                # What another module's function does is unknown, so its name must tell.
                if name not in functions and re.search(r"find|locate|lib_?path", name):
                    return True
                if name in functions and depth:
                    body = [n for n in ast.walk(functions[name]) if not isinstance(n, ast.Return)]
                    inner = (n for n in body if isinstance(n, ast.Raise | ast.Assert | ast.Call))
                    if any(self._may_fail(n, depth - 1) for n in inner):
                        return True
        return False

    def _with_handle(self, statement: ast.stmt, load: str) -> str:
        call = self.call
        is_plain = len(call.args) == 1 and not call.keywords and "pydll" not in ast.unparse(call)
        is_whole = _called(call) == "load_library" or (
            _called(call) in _RETURN_A_HANDLE and is_plain
        )
        # cffi's handles, and ctypes' with flags, are opened again by the loaded file's path.
        target, text = (call, load) if is_whole else (call.args[0], f"{load}._name")
        lines = [line.encode() for line in self.module.lines]  # columns count bytes
        before = b"".join(lines[statement.lineno - 1 : target.lineno - 1])
        before += lines[target.lineno - 1][: target.col_offset]
        after = lines[_end(target) - 1][target.end_col_offset :]
        after += b"".join(lines[_end(target) : _end(statement)])
        return textwrap.dedent(f"{before.decode()}{text}{after.decode()}")


def _starts(name: str, word: str) -> bool:
    return len(word) > len("lib") + 2 and word.startswith("lib") and name.startswith(word)


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _end(node: ast.stmt | ast.expr) -> int:
    return node.end_lineno or node.lineno


def _called(call: ast.Call) -> str:
    return ast.unparse(call.func).rpartition(".")[2]


def _names(node: ast.AST, context: type[ast.expr_context] = ast.expr_context) -> set[str]:
    found = (item for item in ast.walk(node) if isinstance(item, ast.Name))
    return {item.id for item in found if isinstance(item.ctx, context)}


def _block(module: _Module, statement: ast.stmt) -> Sequence[ast.stmt]:
    fields = (value for _, value in ast.iter_fields(module.parents[statement]))
    return next(value for value in fields if isinstance(value, list) and statement in value)
