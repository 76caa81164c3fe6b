"""Kernel names for display. The trace itself always keeps them as written."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import count, takewhile

import numpy as np
from pycxxfilt import demangle

from wavegauge.arrays import Bools
from wavegauge.errors import WavegaugeError

_DESCRIPTOR_SUFFIX = re.compile(r"(\s*\[clone \.kd\]|\s*\(\.kd\)|\.kd)$")
_MAX_MANGLED_CHARACTERS = 2048
"""The demangler recurses on the C stack, of which a thread may have only 512 KiB."""
_MAX_CHARACTERS = 50
_MAX_HINT_CHARACTERS = 32
_STEM_CHARACTERS = _MAX_CHARACTERS - _MAX_HINT_CHARACTERS - 3
_MAX_HINTS = 6
_TENSILE = re.compile(r"((?:Custom_)?Cijk_A[a-z]+_B[a-z]+_[A-Z0-9]+)_(?:\w*?_)?(MT\d+x\d+x\d+)_")
_MAX_WORD_CHARACTERS = 32
_CUTLASS = re.compile(r"(?:void )?cutlass::Kernel2?<(\w+)>")
_CK_TILE = re.compile(r"(?:void )?ck_tile::kentry<[\d, ]*(?:\w+::)*(\w+)<")
_PRELUDE = re.compile(r"^void\s+|^[\w: ]*enable_if<.*?>::type\s+|\(anonymous namespace\)::|<unnamed>::")
_KERNEL_SUFFIX = re.compile(r"(?<=\w)_(cuda_)?kernel(_cuda|_impl)?$")
_SCOPE = re.compile(r"\b\w+::")
_NOISE = re.compile(r"\b\w+::|\([\w: ]+\)(?=-?\d)|(?<=\d)[ul]+\b")
"""Namespaces, and the types of literals, as in (int)4 and 2ul."""
_COMMONPLACE = re.compile(
    r"void|bool|char|short|int|long|float|double|(un)?signed|const|true|false|operator|lambda|instance|[aA]rray|"
    r"[bB]?[fF]loat\d+\w*|Half|u?int\d+_t|_+\w*|gpu_kernel\w*|TensorIterator\w*|(AUn|BUn|Bin)aryFunctor|"
    r"func_wrapper_t|ReduceOp|.{1,2}|\d.*"
)
"""Types and PyTorch's wrappers, which say little about what a kernel does."""


def without_suffix(name: str) -> str:
    """One spelling for `f`, `f.kd`, `f (.kd)` and `f [clone .kd]`."""
    return _DESCRIPTOR_SUFFIX.sub("", name)


@lru_cache(maxsize=4096)
def full_name(name: str) -> str:
    """Demangled where that is possible."""
    name = without_suffix(name)
    if not name.startswith("_Z"):
        return name
    if len(name) > _MAX_MANGLED_CHARACTERS:
        return _mangled_scope(name)
    try:
        return demangle(name) or name
    except ValueError:
        return _mangled_scope(name)


def short_names(names: Sequence[str]) -> tuple[str, ...]:
    """A short label for each name, whatever their order. Different names get different labels."""
    labels = _labels(frozenset(names))
    return tuple(labels[name] for name in names)


@lru_cache(maxsize=8)
def _labels(names: frozenset[str]) -> dict[str, str]:
    labels = {name: _cut(_bare(name), _MAX_CHARACTERS) for name in sorted(names)}
    # A hint shortens a long name further, so names that only begin alike need telling apart too.
    stems = {
        name: label[:_STEM_CHARACTERS] + "…" if label[-1] == "…" else label for name, label in labels.items()
    }
    for group in _clashes(stems):
        whole = {name: _without_arguments(name, keep_templates=True) for name in group}
        if max(map(len, whole.values())) <= _MAX_CHARACTERS and not _clashes(whole):
            labels |= whole
        else:
            labels |= {name: _hinted(name, hints) for name, hints in _hints(group).items()}
    for group in _clashes(labels):
        labels |= _by_namespace(group)
    used = set(labels.values())
    for group in _clashes(labels):
        stem, numbers = labels[group[0]], count(1)
        for name in group:
            while labels[name] in used:
                number = f" [{next(numbers)}]"
                labels[name] = _cut(stem, _MAX_CHARACTERS - len(number)) + number
            used.add(labels[name])
    return labels


def _by_namespace(names: list[str]) -> dict[str, str]:
    """Labels names that only their namespaces tell apart, by the innermost that not all of them have."""
    scopes = {name: [each[:-2] for each in _SCOPE.findall(_without_parameters(name))] for name in names}
    common = set.intersection(*map(set, scopes.values()))
    own = {name: [each for each in mine if each not in common][-1:] for name, mine in scopes.items()}
    return {name: _hinted(name, hints) for name, hints in own.items() if hints}


def _without_parameters(name: str) -> str:
    return _PRELUDE.sub("", full_name(name)).rpartition("(")[0] or full_name(name)


def _clashes(labels: dict[str, str]) -> list[list[str]]:
    groups = defaultdict(list)
    for name, label in labels.items():
        groups[label].append(name)
    return [group for group in groups.values() if len(group) > 1]


def _bare(name: str) -> str:
    """Tensile's GEMMs are known by their layout, types and tile, and CUTLASS's and CK's by an argument."""
    known = _TENSILE.match(name) or _CUTLASS.match(full_name(name)) or _CK_TILE.match(full_name(name))
    return "…".join(known.groups()) if known else _without_arguments(name, keep_templates=False)


def _hinted(name: str, hints: list[str]) -> str:
    for most in range(_MAX_HINT_CHARACTERS, 5, -2):
        hint = ", ".join(_cut(word, most) for word in hints)
        if len(hint) <= _MAX_HINT_CHARACTERS:
            break
    hint = f"<{_cut(hint, _MAX_HINT_CHARACTERS)}>" if hints else ""
    return _cut(_bare(name), _MAX_CHARACTERS - len(hint)) + hint


def _hints(names: list[str]) -> dict[str, list[str]]:
    """The words that tell names apart: first a rare and telling one, then each at which two of them part."""
    words = {name: _words(name) for name in names}
    users = Counter(word for mine in words.values() for word in set(mine))
    telling = {word for word, n in users.items() if n < len(names) and not _COMMONPLACE.fullmatch(word)}
    hints: dict[str, list[str]] = {name: [] for name in names}
    for name in names:
        # A generated name needs no search: its most important words come first.
        if "<" in full_name(name) and not _CUTLASS.match(full_name(name)):
            hints[name] = sorted((word for word in words[name] if word in telling), key=users.__getitem__)[:1]
    for _ in range(_MAX_HINTS):
        for group in _clashes({name: " ".join(mine) for name, mine in hints.items()}):
            ends = (pick(words[name] for name in group) for pick in (min, max))
            shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(*ends, strict=False)))
            for name in group:
                hints[name] += words[name][shared : shared + 1]
    return hints


def _words(name: str) -> list[str]:
    """Long generated ones are split at their underscores, but for those within numbers, as in MIWT4_14."""
    words: list[str] = []
    for word in re.findall(r"-?\w+", _NOISE.sub("", _PRELUDE.sub("", full_name(name)))):
        word = _KERNEL_SUFFIX.sub("", word)
        words += re.split(r"_+(?!\d+(?:_|$))", word) if len(word) > _MAX_WORD_CHARACTERS else [word]
    return list(filter(None, words))


def _mangled_scope(name: str) -> str:
    """For a symbol that is cut short or too long: the qualified name at its head, and then the rest."""
    parts, rest = [], name[2:].lstrip("NLK")
    while length := re.match(r"\d{1,4}", rest):
        end = length.end() + int(length[0])
        parts.append(rest[length.end() : end])
        rest = rest[end:]
    return f"{'::'.join(parts)}<{rest}>" if parts else name


def _without_arguments(name: str, *, keep_templates: bool) -> str:
    """Also without the return type and namespaces."""
    kept: list[str] = []
    depth = 0
    for part in re.split(r"([<>(])", _PRELUDE.sub("", full_name(name))):
        if part == "(" and depth == 0 and kept and not kept[-1].endswith(" "):
            break
        depth += part == "<"
        if part and (keep_templates or depth == 0):
            kept.append(part)
        depth -= part == ">" and depth > 0
    text = "".join(kept)
    return (_NOISE if "<" in text else _SCOPE).sub("", text).replace(" >", ">").strip() or name or "(unnamed)"


def name_pattern(name: str) -> str:
    """A regular expression that finds the kernel by the longest word of its own name, mangled or not."""
    words = re.findall(r"\w+", _without_arguments(name, keep_templates=False), re.ASCII)
    return max(words, key=len, default=".")[:_MAX_CHARACTERS]


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def kernels_named(names: Sequence[str], text: str) -> Bools:
    """The kernels that have this name, as written or as shown; failing that, those that contain it."""
    spellings = [
        (name, full_name(name), short) for name, short in zip(names, short_names(names), strict=True)
    ]
    exact = np.array([text in forms for forms in spellings], np.bool_)
    within = (any(text.casefold() in form.casefold() for form in forms) for forms in spellings)
    return exact if exact.any() else np.fromiter(within, np.bool_)


def matching_kernels(names: Sequence[str], text: str) -> list[int]:
    """The positions that `kernels_named` gives. It is an error if there are none."""
    codes: list[int] = np.flatnonzero(kernels_named(names, text)).tolist()
    if not codes:
        some = ", ".join(short_names(names)[:8]) + (", …" if len(names) > 8 else "")
        raise WavegaugeError(f"no kernel's name contains {text!r}; the trace has {some or 'no kernels'}")
    return codes
