"""The manual's examples run, the output that it quotes is what they print, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from wavegauge_cli.main import trace2perfetto

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# These need a GPU, a window, a cluster or a capture that is not bundled.
NOT_RUN = re.compile(
    r"wavegauge (record (?!--dry-run)|demo$|examples/|hotspots mi350x)|/scratch/|\bout\b|\bbefore after"
)
FRAGMENT = re.compile(r"train_step|\(Records\)")


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def examples(page):
    """Yields (language, code, the output that is quoted for it)."""
    found = blocks(page)
    for (language, text), following in zip(found, [*found[1:], ("", "")], strict=False):
        if language == "console":
            for part in re.split(r"^\$ ", text, flags=re.M)[1:]:
                yield "sh", *part.split("\n", 1)
        elif language == "sh":
            lines = (line.split("  #")[0].strip() for line in text.splitlines())
            yield from (
                ("sh", line, "") for line in lines if line.startswith(("wavegauge ", "trace2perfetto "))
            )
        elif language in ("python", "toml", "csv") and not FRAGMENT.search(text):
            yield language, text, following[1] if following[0] == "text" else ""


def runnable(page):
    return [each for each in examples(page) if each[0] != "sh" or not NOT_RUN.search(each[1])]


@pytest.mark.usefixtures("qapp")
@pytest.mark.parametrize("page", [page for page in PAGES if runnable(page)], ids=lambda page: page.name)
def test_the_examples_print_what_is_quoted(cli, capsys, tmp_path, monkeypatch, page):
    monkeypatch.chdir(tmp_path)
    if "demo --copy" not in page.read_text("utf-8"):
        assert cli("demo", "--copy", "examples").status == 0
    names = {}
    for language, code, quoted in runnable(page):
        printed = ""
        if language == "python":
            exec(code, names)
            printed = capsys.readouterr().out
        elif language != "sh":
            Path(code.split()[1]).write_text(code)
        elif (words := shlex.split(code.split(" > ")[0]))[0] == "trace2perfetto":
            assert trace2perfetto(words[1:]) == 0
        else:
            result = cli(*words[1:])
            assert result.status == quoted.startswith("FAILED"), (code, result.err)
            printed = result.out
        rest = " ".join(printed.split())
        for part in re.split(r"\.\.\.|\n", quoted):
            _, found, rest = rest.partition(" ".join(part.split())) if part.strip() else ("", " ", rest)
            assert found, f"{code} does not print {part!r}:\n{printed}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        headings = (
            re.findall(r"^#+ (.+)", target.read_text("utf-8"), re.M) if anchor and target.exists() else []
        )
        anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
        broken += [] if target.exists() and (not anchor or anchor in anchors) else [f"{name}#{anchor}"]
    assert broken == []
