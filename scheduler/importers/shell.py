"""A crontab's command as an argument list, where that does what the shell would have done."""

import posixpath
import re
import shlex
from collections.abc import Mapping

_PIECE = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.|\$\{\w+\}|\$\w+|&&|.""")
_IN_DOUBLE_QUOTES = re.compile(r"\\.|\$\{\w+\}|\$\w+|.")
_DISCARDED_OUTPUT = re.compile(r"\s(?:[12&]?>>? ?/dev/null|2>&1)$|>>? ?/dev/null$")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_RELATIVE_PATH = re.compile(r"[\w.][^:=\s]*/|\.$|[\w.-]+\.(?:py|sh|php|pl|rb|js)$")
_BUILT_INS = frozenset({".", ":", "!", "cd", "eval", "exec", "export", "set", "source", "ulimit", "umask"})
_SYNTAX = {
    "|": "a pipe",
    **dict.fromkeys(["&&", ";", "&", "(", ")"], "more than one command"),
    **dict.fromkeys("<>", "a redirection"),
    **dict.fromkeys("`$", "a substitution"),
    **dict.fromkeys("*?[{", "a wildcard"),
    **dict.fromkeys("'\"\\", "an unclosed quotation"),
}


class NeedsShell(Exception):
    """Its argument says what the command uses."""


def arguments(command: str, variables: Mapping[str, str], home: str) -> list[str]:
    """`env` stands in for the shell where the command needs variables or a working directory."""
    pieces = _PIECE.findall(_without_discarded_output(_without_comment(_without_input(command))))
    known, directory = {"HOME": home, **variables}, None
    if pieces[:2] == ["c", "d"] and "&&" in pieces:
        split = pieces.index("&&")
        if len(change := _words(pieces[:split], known)) == 2 and change[0] == "cd":
            directory, pieces = posixpath.join(known["HOME"], change[1]), pieces[split + 1 :]
    words = _words(pieces, known)
    program = next((word for word in words if not _ASSIGNMENT.match(word)), ":")
    if program in _BUILT_INS:
        raise NeedsShell(f"the shell's own {program!r}")
    if not directory and any(_RELATIVE_PATH.match(word) for word in words):
        directory = known["HOME"]
    setup = [*(["-C", directory] if directory else []), *(f"{name}={value}" for name, value in variables.items())]
    return ["env", *setup, *words] if setup or program != words[0] else words


def _without_input(command: str) -> str:
    """Cron itself, whatever the quotes, ends the command at the first % that has no backslash."""
    pieces = re.findall(r"\\.|.", command)
    if "%" in pieces:
        raise NeedsShell("% (cron sends the rest of the line as input)")
    return "".join("%" if piece == "\\%" else piece for piece in pieces)


def _without_comment(command: str) -> str:
    for piece in _PIECE.finditer(command):
        if piece[0] == "#" and command[: piece.start()][-1:].strip() == "":
            return command[: piece.start()]
    return command


def _without_discarded_output(command: str) -> str:
    command = command.rstrip()
    for _stream in ("stdout", "stderr"):
        command = _DISCARDED_OUTPUT.sub("", command).rstrip()
    return command


def _words(pieces: list[str], variables: Mapping[str, str]) -> list[str]:
    quoted = []
    for index, piece in enumerate(pieces):
        before, following = "".join(pieces[max(index - 1, 0) : index]), "".join(pieces[index + 1 : index + 2])
        if piece in _SYNTAX and (piece, following) != ("{", "}"):
            raise NeedsShell(_SYNTAX[piece])
        if piece == "~" and before.strip() in ("", "=", ":"):
            if before.strip() or following.strip() not in ("", "/"):
                raise NeedsShell("a substitution")
            piece = shlex.quote(variables["HOME"])
        elif piece[0] == '"':
            inside = (_in_double_quotes(part, variables) for part in _IN_DOUBLE_QUOTES.findall(piece[1:-1]))
            piece = shlex.quote("".join(inside))
        elif piece[0] == "$":
            value = _value(piece, variables)
            if re.search(r"[*?\[]", value):
                raise NeedsShell("a wildcard")
            piece = re.sub(r"\S+", lambda word: shlex.quote(word[0]), value)
        quoted.append(piece)
    return shlex.split("".join(quoted))


def _in_double_quotes(part: str, variables: Mapping[str, str]) -> str:
    if part in ("`", "$"):
        raise NeedsShell("a substitution")
    if part[0] == "$":
        return _value(part, variables)
    return part[1] if part in ('\\"', "\\\\", "\\$", "\\`") else part


def _value(reference: str, variables: Mapping[str, str]) -> str:
    name = reference.strip("${}")
    if name not in variables:
        raise NeedsShell(f"${name}, which is secret or which the crontab does not set")
    return variables[name]
