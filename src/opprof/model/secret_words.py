"""Tells the names of secrets from other names, and tokens from other words."""

from __future__ import annotations

import itertools
import re

_PARTS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")

# A name that ends in one of these is that of a secret, as in `--api-key` or `PGPASSWORD`.
_LAST_WORD = re.compile(
    r".*(token|password|passwd|passphrase|secret|(api|access|secret|private|auth|license)key)"
    r"|(wandb|openai|anthropic|hf|aws|app|client|master|admin)key"
    r"|(db|user|admin|root|smtp|redis|pg|mysql)(pass|pwd?)"
    r"|key|pass|pw|pwd|pat|auth|authorization|bearer|jwt|cookie|creds|credentials?|secrets"
    r"|passwords|sig|signature"
)
# These also count within a name, unless it only says where to find the secret.
_ANY_WORDS = re.compile(
    r"\b(password|passwd|passphrase|secret|(api|access|auth|private|hf|github) (key|token)s?)\b"
)
_PLACES = frozenset(("file", "path", "dir", "env", "name", "id", "stdin"))
# Models have tokens, keys and passes of their own, as in `--eos-token` or `--label-key`.
_OF_MODELS = {
    "token": re.compile("bos|eos|pad|unk|sep|cls|mask|stop|start|end|special|image|per|max|num"),
    "key": re.compile(
        "sort|group|text|label|input|output|target|image|prompt|answer|metric|column|json|model"
        "|dict"
    ),
    "pass": re.compile("forward|backward|single|one|two|multi|first|second"),
}

_KNOWN_TOKEN = re.compile(
    r"""(?<![A-Za-z0-9]) (?:
        (?:hf|gh[pousr]|gsk|r8|npm|[sr]k_(?:live|test))_[A-Za-z0-9]{16,}
      | (?:github_pat|wandb_v1)_\w{16,}
      | sk-(?:[a-z0-9]+-){0,3}[A-Za-z0-9]{16}[\w-]*
      | (?:sk-proj|sk-ant|glpat|nvapi|xox[abeprs])-[\w-]{16,}
      | (?:AKIA|ASIA)[A-Z0-9]{16}
      | (?:AIza|pypi-AgE|ya29\.)[\w-]{20,}
      | (?<![_-])eyJ[\w-]{8,}\.[\w.-]{8,}
    ) | -----BEGIN[A-Z ]+PRIVATE\ KEY-----[^-]*""",
    re.VERBOSE,
)
_MIN_TOKEN_LENGTH = 20
_LONG_WORD = re.compile(rf"[A-Za-z0-9+/_.~-]{{{_MIN_TOKEN_LENGTH},}}")
_LONG_RUN = re.compile(rf"[A-Za-z0-9]{{{_MIN_TOKEN_LENGTH},}}")
_PATH = re.compile(r"(\.{1,2}|~|/[a-z]+)/.*|[^/].*\.[a-z]{2,11}")
_HEXADECIMAL = re.compile(r"[0-9a-fA-F-]+")


def is_certainly_secret(name: str) -> bool:
    """Whether the name has a word such as "password", which has no other meaning."""
    words = _words_of_value(name)
    return _ANY_WORDS.search(" ".join(words)) is not None


def _words_of_value(name: str) -> list[str]:
    """The words in a name, or none if it is a switch or says where a value is kept."""
    words = [part.lower() for part in _PARTS.findall(name) if not part.isdecimal()]
    return [] if not words or words[0] == "no" or words[-1] in _PLACES else words


def is_secret_name(name: str) -> bool:
    if is_certainly_secret(name):
        return True
    before, last = ["", "", *_words_of_value(name)][-2:]
    if last in _OF_MODELS and _OF_MODELS[last].fullmatch(before):
        return False
    return _LAST_WORD.fullmatch(last) is not None


def mask_tokens(text: str, mask: str, *, by_prefix_only: bool = False) -> str:
    """Masks what has a well-known prefix, or looks random and is no path or hash."""

    def mask_if_random(run: re.Match[str]) -> str:
        return mask if _looks_random(run[0]) else run[0]

    def mask_word(word: re.Match[str]) -> str:
        if _PATH.fullmatch(word[0]):
            return word[0]
        if "." not in word[0] and _looks_random(word[0]):
            return mask
        return _LONG_RUN.sub(mask_if_random, word[0])

    text = _KNOWN_TOKEN.sub(mask, text)
    return text if by_prefix_only else _LONG_WORD.sub(mask_word, text)


def _looks_random(word: str) -> bool:
    """In random text, capitals, small letters and digits take turns more often than in names."""
    alphanumeric = [each for each in word if each.isalnum()]
    if _HEXADECIMAL.fullmatch(word) or len(alphanumeric) < 0.87 * len(word):
        return False
    kinds = [(each.isupper(), each.islower()) for each in alphanumeric]
    turns = sum(one != other for one, other in itertools.pairwise(kinds)) / len(kinds)
    in_words = sum(len(part) for part in _PARTS.findall(word) if _is_pronounceable(part))
    if word.islower() or word.isupper():
        return word.isalnum() and len(word) >= 24 and turns >= 0.25
    return turns >= 0.35 and in_words < 0.5 * len(kinds)


def _is_pronounceable(part: str) -> bool:
    return len(part) >= 3 and part[1:].islower() and any(each in "aeiouy" for each in part.lower())
