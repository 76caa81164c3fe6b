"""Kernel names for display. The trace itself always keeps them as written."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache

from itanium_demangler import parse

_DESCRIPTOR_SUFFIX = re.compile(r"(\s*\[clone \.kd\]|\s*\(\.kd\)|\.kd)$")
_MAX_CHARACTERS = 48


def without_suffix(name: str) -> str:
    """One spelling for `f`, `f.kd`, `f (.kd)` and `f [clone .kd]`."""
    return _DESCRIPTOR_SUFFIX.sub("", name)


@lru_cache(maxsize=4096)
def full_name(name: str) -> str:
    """Demangled where that is possible."""
    name = without_suffix(name)
    if not name.startswith("_Z"):
        return name
    try:
        return str(parse(name) or _mangled_scope(name))
    except Exception:  # The library raises many kinds of error for the parts of the ABI that it lacks.
        return _mangled_scope(name)


@lru_cache(maxsize=8)
def _short_names(names: tuple[str, ...]) -> tuple[str, ...]:
    bare = [_without_arguments(full_name(name), keep_templates=False) for name in names]
    labels = [_cut(text, _MAX_CHARACTERS) for text in bare]
    for group in _clashes(labels):
        for i, hint in zip(group, _differing_words([names[i] for i in group]), strict=True):
            longer = _without_arguments(full_name(names[i]), keep_templates=True)
            if len(longer) <= _MAX_CHARACTERS or not hint:
                labels[i] = _cut(longer, _MAX_CHARACTERS)
            else:
                hint = _cut(hint, _MAX_CHARACTERS // 2)
                labels[i] = f"{_cut(bare[i], _MAX_CHARACTERS - len(hint) - 2)}<{hint}>"
    while clashes := _clashes(labels):
        for group in clashes:
            for number, i in enumerate(sorted(group, key=names.__getitem__), start=1):
                labels[i] += f" [{number}]"
    return tuple(labels)


def short_names(names: Sequence[str]) -> tuple[str, ...]:
    """A short label for each name. Different names get different labels."""
    return _short_names(tuple(names))


def _clashes(labels: Sequence[str]) -> list[list[int]]:
    groups = defaultdict(list)
    for position, label in enumerate(labels):
        groups[label].append(position)
    return [group for group in groups.values() if len(group) > 1]


def _differing_words(names: Sequence[str]) -> list[str]:
    """For each name, a word that few of the others have. Generated names are split at underscores."""
    words = []
    for name in names:
        whole = re.findall(r"\w+", full_name(name))
        parts = (part for word in whole for part in (word.split("_") if len(word) > 64 else [word]))
        words.append(dict.fromkeys(parts))
    users = Counter(word for mine in words for word in mine)
    return [
        min((w for w in mine if users[w] < len(names)), key=lambda w: (len(w) < 5, users[w]), default="")
        for mine in words
    ]


def _mangled_scope(name: str) -> str:
    """The qualified name at the head of a mangled symbol, followed by the symbol itself."""
    parts, rest = [], name[2:].lstrip("NLK")
    while length := re.match(r"\d{1,4}", rest):
        end = length.end() + int(length[0])
        parts.append(rest[length.end() : end])
        rest = rest[end:]
    return f"{'::'.join(parts)}<{rest}>" if parts else name


def _without_arguments(name: str, *, keep_templates: bool) -> str:
    """Also without the return type and namespaces."""
    kept, depth = "", 0
    for part in re.split(r"([<>(])", re.sub(r"^void\s+|\(anonymous namespace\)::", "", name)):
        if part == "(" and depth == 0 and kept and not kept.endswith(" "):
            break
        depth += part == "<"
        kept += part if keep_templates or depth == 0 else ""
        depth -= part == ">" and depth > 0
    return re.sub(r"\b\w+::", "", kept).strip() or name or "(unnamed)"


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
