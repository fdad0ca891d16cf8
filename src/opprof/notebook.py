"""The `%%opprof` cell magic, which `%load_ext opprof` installs.

IPython runs a magic as a plain function, in which a cell could not `await` and would lose its line
numbers. So the cell is rewritten into a `with` block instead, and IPython runs it like any other.
"""

from __future__ import annotations

import argparse
import ast
import inspect
import keyword
import shlex
import sys
from typing import Any, NoReturn

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display

from opprof import api
from opprof.errors import OpprofError
from opprof.instrument.options import FLAGS

_MAGIC_CALL = "get_ipython().run_cell_magic('opprof', "
_MARKER = "get_ipython().opprof_cell"  # the call that takes the place of the magic's line
_DEFAULT_NAME = "_opprof"
_CELL, _VALUE = "_opprof_cell", "_opprof_value"  # variables that exist while the cell runs


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. `%%opprof?` lists the options.")


def parser() -> _Parser:
    made = _Parser(
        prog="%%opprof",
        description="Profile the cell's operators, show the report, and keep the Profile.",
        add_help=False,
    )
    add = made.add_argument
    add(
        "name",
        nargs="?",
        default=_DEFAULT_NAME,
        help="the Profile's variable (default: %(default)s)",
    )
    add("-q", "--quiet", action="store_true", help="show no report")
    for option, parameter in inspect.signature(api.profile).parameters.items():
        flag, default = FLAGS[option], parameter.default
        how: dict[str, Any] = {"action": "store_false" if default else "store_true"}
        how = {"metavar": flag.metavar} if flag.metavar else how
        add(flag.text, dest=option, default=default, help=flag.summary, **how)
    return made


class _ProfiledCell:
    """Surrounds the block, to keep and show its profile even if it fails or is interrupted."""

    def __init__(self, shell: InteractiveShell, line: str) -> None:
        try:
            options = vars(parser().parse_args(shlex.split(line, comments=True)))
            self._name, self._is_quiet = options.pop("name"), options.pop("quiet")
            self.run = api.profile(**options)
        except (OpprofError, ValueError) as error:
            raise UsageError(str(error)) from None
        if not self._name.isidentifier() or keyword.iskeyword(self._name):
            raise UsageError(
                f"{self._name!r} cannot be a variable. Give a name for the Profile, "
                "as in `%%opprof before`, and put the code on the lines below."
            )
        self._variables = shell.user_ns
        if self._is_taken():
            kind = type(self._variables[self._name]).__name__
            raise UsageError(
                f"the Profile would replace your variable {self._name}, of type {kind}. Give it "
                "another name, as in `%%opprof before`."
            )

    def _is_taken(self) -> bool:
        is_free = self._name == _DEFAULT_NAME or self._name not in self._variables
        return not (is_free or isinstance(self._variables[self._name], api.Profile))

    def __enter__(self) -> _ProfiledCell:
        return self

    def __exit__(self, *exception: object) -> None:
        self._variables.pop(_CELL, None)
        try:
            profile = self.run.result()
        except OpprofError:  # it could not begin, and the error that says why is on its way
            return
        if self._is_taken():
            print(
                f"The cell set {self._name}, so the Profile is in {_DEFAULT_NAME}.", file=sys.stderr
            )
            self._name = _DEFAULT_NAME
        self._variables[self._name] = profile
        if not self._is_quiet:
            display(profile)


class _Extension(ast.NodeTransformer):
    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell

    def __call__(self, line: str) -> _ProfiledCell:
        return _ProfiledCell(self._shell, line)

    def unfold(self, lines: list[str]) -> list[str]:
        """Turns IPython's call of the magic back into the cell's lines, below a marker."""
        if len(lines) != 1 or not lines[0].startswith(_MAGIC_CALL):
            return lines
        match ast.parse(lines[0]).body:
            case [ast.Expr(ast.Call(args=[_, ast.Constant(str(line)), ast.Constant(str(cell))]))]:
                # IPython drops leading blank lines, which would shift the line numbers.
                blank_lines = ["\n"] * cell[: len(cell) - len(cell.lstrip())].count("\n")
                body = self._shell.transform_cell(cell).splitlines(keepends=True)
                return [f"{_MARKER}({line!r})\n", *blank_lines, *body] if cell.strip() else lines
        return lines

    def visit_Module(self, module: ast.Module) -> ast.Module:
        """Puts what follows the marker into the block. The last value is shown outside it."""
        match module.body:
            case [ast.Expr(ast.Call(func=ast.Attribute(attr="opprof_cell")) as marker), *rest]:
                futures = [each for each in rest if _is_future_import(each)]
                body = [each for each in rest if each not in futures] or _parsed("pass")
            case _:
                return module
        [block], after = _parsed(f"with _ as {_CELL}, {_CELL}.run: pass"), []
        block.items[0].context_expr, block.body = marker, body
        if isinstance(last := body[-1], ast.Expr):
            [assignment] = _parsed(f"{_VALUE} = _")
            assignment.value = last.value
            body[-1] = ast.copy_location(assignment, last)
            after = _parsed(f"get_ipython().user_ns.pop({_VALUE!r})")
        return ast.Module([*futures, block, *after], [])

    def run_magic(self, line: str, cell: str) -> None:
        """Serves programs that call the magic themselves, such as an exported notebook."""
        if not cell.strip():
            raise UsageError("%%opprof has nothing to profile. Put the code on the lines below it.")
        self._shell.run_cell(f"%%opprof {line}\n{cell}").raise_error()


def _is_future_import(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.ImportFrom) and statement.module == "__future__"


def _parsed(code: str) -> list[Any]:
    return ast.parse(code).body


def load(shell: InteractiveShell) -> None:
    extension = shell.opprof_cell = _Extension(shell)
    shell.input_transformers_post.insert(0, extension.unfold)
    shell.ast_transformers.append(extension)

    def opprof(line: str, cell: str) -> None:
        extension.run_magic(line, cell)

    opprof.__doc__ = parser().format_help()
    shell.register_magic_function(opprof, "cell")


def unload(shell: InteractiveShell) -> None:
    extension = vars(shell).pop("opprof_cell")
    shell.input_transformers_post.remove(extension.unfold)
    shell.ast_transformers.remove(extension)
    del shell.magics_manager.magics["cell"]["opprof"]
