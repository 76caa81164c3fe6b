"""Kernel names for display. The trace itself always keeps them as written."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from itanium_demangler import parse

_DESCRIPTOR_SUFFIX = re.compile(r"(\s*\[clone \.kd\]|\s*\(\.kd\)|\.kd)$")
_MAX_CHARACTERS = 56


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


def short_names(names: Sequence[str]) -> tuple[str, ...]:
    """A short label for each name. Different names get different labels."""
    labels = [_shortened(full_name(name), keep_templates=False) for name in names]
    for group in _clashes(labels):
        longer = [_shortened(full_name(names[i]), keep_templates=True) for i in group]
        for i, label, hint in zip(group, longer, _differing_words([names[i] for i in group]), strict=True):
            labels[i] = label if "…" not in label or not hint else f"{labels[i][:32]}<…{hint[:32]}…>"
    while clashes := _clashes(labels):
        for group in clashes:
            for number, i in enumerate(group, start=1):
                labels[i] += f" [{number}]"
    return tuple(labels)


def _clashes(labels: Sequence[str]) -> list[list[int]]:
    groups = defaultdict(list)
    for position, label in enumerate(labels):
        groups[label].append(position)
    return [group for group in groups.values() if len(group) > 1]


def _differing_words(names: Sequence[str]) -> list[str]:
    """For each name, the word that the fewest of the others have."""
    words = [dict.fromkeys(re.findall(r"\w+", full_name(name))) for name in names]
    users: dict[str, int] = defaultdict(int)
    for mine in words:
        for word in mine:
            users[word] += 1
    return [
        min((w for w in mine if users[w] < len(names)), key=users.__getitem__, default="") for mine in words
    ]


def _mangled_scope(name: str) -> str:
    """The qualified name at the head of a mangled symbol, followed by the symbol itself."""
    parts, rest = [], name[2:].lstrip("NLK")
    while length := re.match(r"\d{1,4}", rest):
        end = length.end() + int(length[0])
        parts.append(rest[length.end() : end])
        rest = rest[end:]
    return f"{'::'.join(parts)}<{rest}>" if parts else name


def _shortened(name: str, *, keep_templates: bool) -> str:
    text = re.sub(r"^void\s+|\(anonymous namespace\)::", "", name)
    kept, depth = "", 0
    for character in text:
        if character == "(" and depth == 0 and kept and not kept.endswith(" "):
            break
        depth += character == "<"
        kept += character if keep_templates or depth == 0 else ""
        depth -= character == ">" and depth > 0
    kept = re.sub(r"\b\w+::", "", kept).strip() or name or "(unnamed)"
    return kept if len(kept) <= _MAX_CHARACTERS else kept[: _MAX_CHARACTERS - 1] + "…"
