"""Masks the secrets in a command line or a line of source, and leaves the rest readable."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable

from opprof.model.secret_words import is_certainly_secret, is_secret_name, mask_tokens

MASK = "***"

# An option, a variable, a JSON key or a header, up to where its value would begin.
_NAME = re.compile(
    r"""(?<![\w./-]) (?P<name>[\w.-]+) (?P<quote>\\*["'])? \]?
        (?P<separator> \s*=(?!=)\s* | \s*:(?!//)\s* | \s*,\s* | \s+ )""",
    re.VERBOSE,
)
# A command line may have been cut, so no closing quote is required.
_QUOTED = re.compile(
    r"""[bfr]?(?: \\+["'] .*? (?:\\+["']|$)
                | (?: "(?:\\.|[^"\\])*"? | '(?:\\.|[^'\\])*'? )+ )""",
    re.VERBOSE | re.DOTALL,
)
_LIST = re.compile(r"\[[^\]]*\]?")
# A comma belongs to the value unless another setting or a space follows.
_WORD = re.compile(r"""(?: \\[^"'] | [^\s"';&|,\\] | ,(?![\w.-]+=|[\s"'\\]|$) )+""", re.VERBOSE)
_SCHEME = re.compile(r"(?:basic|bearer|digest|token|api-?key)\s+", re.IGNORECASE)
_REST_OF_HEADER = re.compile(r"""[^"'\n\\]+""")
_OPTION = re.compile(r"--[A-Za-z][\w.-]*(=.*)?|--|-[A-Za-z]", re.DOTALL)
_WHOLE_SETTING = re.compile(r"([+~]*[\w.-]+)=(.+)", re.DOTALL)
_TAKES_CODE = re.compile(r"-[A-Za-z]*c")
_TAKES_SEVERAL = re.compile(r"--api[-_]?keys?")
_DOTTED_NAME = re.compile(r"\w+(\.\w+)+")  # as in `--opts MODEL.API_KEY value`
# A run's name can look as random as a token.
_TAKES_A_NAME = re.compile(r"-o|--([\w-]+[-_])?(out|output|dir|path|name|checkpoint)")
_NAME_OR_PATH = re.compile(r"[\w./-]+")
_HARMLESS = re.compile(
    r"true|false|none|null|[\w./~-]+\.(py|sh|pem|key|crt|jsonl?|txt|ya?ml|csv|parquet|pth?|onnx)",
    re.IGNORECASE,
)

_URL_USER = re.compile(r"(?<![\w+.-])([\w+.-]+://)([^\s:/@\"']*)(:(?:(?!://)\S)*)?@")
_PORT_AND_PATH = re.compile(r":\d+/.*")
_ORACLE_USER = re.compile(r"(?<![^\s=\"'])(\w+/)[^\s/@\"']+@(?=(//)?[\w.-]+:\d+\b)")
_BARE_USER = re.compile(r"(?<![^\s=\"'])([\w.-]+:)(?!//)[^\s/=\"']+@(?!sha256:)(?=\w)")
_USER_OPTIONS = ("-u", "--user", "--proxy-user", "--login")
_USER_OPTION = re.compile(rf"""(?<!\S)((?:{"|".join(_USER_OPTIONS)})[ =]["']?[\w.@-]*:)[^\s"']+""")
_BEARER = re.compile(r"\b(Bearer\s+)[\w.~+/=-]+")
_AFTER_LOGIN = re.compile(r"\b(login\s+)[\w-]{32,}")
_STRING_OR_COMMENT = re.compile(r"""#.*|"(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?""")
# In source, a secret can also follow an annotation, a comparison, or a user's name in a pair.
_BEFORE_STRING = re.compile(
    r"""\b(?P<name>\w+) (?P<between> \s*:\s*[\w.\[\]|][\w.\[\]| ]{0,40}=\s* | \s*[=!]=\s*
                                   | \s*=\s*\([^(),]+,\s* )
        (?P<quote>["']) (?:\\.|(?!(?P=quote))[^\\])+""",
    re.VERBOSE,
)


class _Masked(tuple[str, ...]):
    """A process is copied often, and its command need not be searched again."""

    __slots__ = ()


def masked(command: Iterable[str]) -> tuple[str, ...]:
    return command if isinstance(command, _Masked) else _mask_command(tuple(command))


def masked_source(line: str) -> str:
    """Only literals and comments can hold a secret, so `attention(key=key)` stays as it is."""
    return _mask_text(_BEFORE_STRING.sub(_mask_string, line), is_source=True)


def _mask_string(found: re.Match[str]) -> str:
    name, between, quote = found.groups()
    return name + between + quote + MASK if is_secret_name(name) else found[0]


@functools.lru_cache(maxsize=1024)
def _mask_command(command: tuple[str, ...]) -> _Masked:
    arguments = []
    previous = ""
    for argument in command:
        arguments.append(_mask_argument(previous, argument))
        has_more_values = _TAKES_SEVERAL.fullmatch(previous) and arguments[-1] == MASK
        if not has_more_values:
            previous = argument
    return _Masked(arguments)


def _takes_a_secret(word: str) -> bool:
    if _DOTTED_NAME.fullmatch(word):
        return is_certainly_secret(word.rpartition(".")[2])
    return re.fullmatch(r"-[\w.-]+", word) is not None and is_secret_name(word)


def _mask_argument(previous: str, argument: str) -> str:
    if _takes_a_secret(previous):
        is_value = argument and not (_OPTION.fullmatch(argument) or _HARMLESS.fullmatch(argument))
        if is_value:
            return MASK
    if _TAKES_A_NAME.fullmatch(previous) and _NAME_OR_PATH.fullmatch(argument):
        return mask_tokens(argument, MASK, by_prefix_only=True)
    setting = None if _TAKES_CODE.fullmatch(previous) else _WHOLE_SETTING.fullmatch(argument)
    if setting and is_secret_name(setting[1]) and not _HARMLESS.fullmatch(setting[2]):
        return f"{setting[1]}={MASK}"
    if previous in (*_USER_OPTIONS, "login"):
        return _mask_text(f"{previous} {argument}").partition(" ")[2]
    return _mask_text(argument)


def _mask_text(text: str, *, is_source: bool = False) -> str:
    """The text may be a shell command, Python code, JSON, a header or a URL."""
    text = _mask_named_values(_URL_USER.sub(_mask_url_user, text), is_source=is_source)
    for pattern in (_BARE_USER, _ORACLE_USER):
        text = pattern.sub(rf"\1{MASK}@", text)
    for pattern in (_USER_OPTION, _BEARER, _AFTER_LOGIN):
        text = pattern.sub(rf"\1{MASK}", text)
    return mask_tokens(text, MASK)


def _mask_url_user(found: re.Match[str]) -> str:
    scheme, user, password = found.groups()
    if "http" in scheme.lower() and _PORT_AND_PATH.fullmatch(password or ""):
        return found[0]
    # Over HTTP a token often stands in the place of the user's name.
    if "http" in scheme.lower() and password in (None, ":", ":x-oauth-basic"):
        return f"{scheme}{MASK}@"
    return f"{scheme}{user}:{MASK}@" if password else found[0]


def _mask_named_values(text: str, *, is_source: bool) -> str:
    pieces: list[str] = []
    done = 0
    for found in _NAME.finditer(text):
        if found.start() >= done and is_secret_name(found["name"]) and (span := _value(found)):
            if is_source and _is_expression(text, span[0]):
                continue
            pieces += text[done : span[0]], MASK
            done = span[1]
    return "".join(pieces) + text[done:]


def _is_expression(line: str, at: int) -> bool:
    """Whether the source here is code, such as a variable, and no string, comment or number."""
    literals = _STRING_OR_COMMENT.finditer(line)
    return not line[at].isdigit() and not any(each.start() <= at < each.end() for each in literals)


def _value(found: re.Match[str]) -> tuple[int, int] | None:
    """Where the value after a secret's name begins and ends, if one follows."""
    text, start, name = found.string, found.end(), found["name"]
    separator, is_option = found["separator"].strip(), name.startswith("-")
    # A comma parts them in `["--token", "…"]` and `setdefault("HF_TOKEN", "…")`.
    if separator == "," and not (found["quote"] and (is_option or name.isupper())):
        return None
    if separator == "" and not is_option:
        return None
    if found["separator"] == ":" and not found["quote"] and ("." in name or name == "auth"):
        return None  # a module and its object, as in `uvicorn auth:app`
    if separator == "=" and not found["quote"] and (setting := _quoted_setting(found)):
        span = start, _within_quotes(setting)[1]
    elif value := _QUOTED.match(text, start):
        span = _within_quotes(value)
    elif found["separator"].startswith(" ="):
        return None  # code that computes it, as in `token = sample(logits)`
    else:
        span = _unquoted(text, start, is_header=separator == ":" and not found["quote"], name=name)
    secret = text[span[0] : span[1]]
    is_next_option = separator in ("", ",") and _OPTION.fullmatch(secret)
    return span if secret and not is_next_option and not _HARMLESS.fullmatch(secret) else None


def _quoted_setting(found: re.Match[str]) -> re.Match[str] | None:
    """The quotes may go round the name too, as in `"--password=two words"`."""
    text, start = found.string, found.start()
    if text.endswith(('"', "'"), 0, start) and not text.endswith(("-c ", "\\"), 0, start - 1):
        return _QUOTED.match(text, start - 1)
    return None


def _within_quotes(value: re.Match[str]) -> tuple[int, int]:
    opening = value[0][: len(value[0]) - len(value[0].lstrip("bfr\\")) + 1]
    closing = opening.lstrip("bfr")
    is_closed = value[0].removeprefix(opening).endswith(closing)
    return value.start() + len(opening), value.end() - (len(closing) if is_closed else 0)


def _unquoted(text: str, start: int, *, is_header: bool, name: str) -> tuple[int, int]:
    if is_header and (scheme := _SCHEME.match(text, start)):
        start = scheme.end()
    pattern = (
        _REST_OF_HEADER if is_header and name.lower() in ("cookie", "authorization") else _WORD
    )
    if value := _LIST.match(text, start):
        return value.span()
    if text.startswith("{", start) or not (value := pattern.match(text, start)):
        return start, start  # an object's members have names of their own
    return start, start + len(value[0].rstrip(")}]"))
