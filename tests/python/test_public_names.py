"""The table of absent names in docs/compatibility.md is true. Run as a script, this prints the rows that it needs.

public_names.txt lists Paddle 3.3.1's public names by module. A row of the table has a module, and then names, or "all"
for every name under it, or "all but" and some of those.
"""

import importlib
import re
import sys
from pathlib import Path

import sampan

HERE = Path(__file__).parent
PUBLIC = {
    f"{module}.{name}"
    for module, names in re.findall(r"(\S+):(.*(?:\n .*)*)", (HERE / "public_names.txt").read_text())
    for name in names.split()
}


def exists(name):
    found, path = sampan, "sampan"
    for part in name.split(".")[1:]:
        # A function may hide the module that defines it.
        found, path = found if hasattr(found, part) else sys.modules.get(path), f"{path}.{part}"
        try:
            found = getattr(found, part) if hasattr(found, part) else importlib.import_module(path)
        except ImportError:
            return False
    return True


def listed_as_absent():
    page = (HERE.parents[1] / "docs" / "compatibility.md").read_text()
    listed = set()
    for module, cell in re.findall(r"^\| `(paddle[\w.]*)` \| ([^|]+) \| [^|]+ \|$", page.split("\n## ")[1], re.M):
        names = {f"{module}.{name}" for name in re.findall(r"`([\w.]+)`", cell)}
        whole = {name for name in PUBLIC if name.startswith(f"{module}.")}
        listed |= whole - names if cell.startswith("all") else names
    return listed


def rows(names):
    modules = {}
    for name in sorted(names):
        module, _, last = name.rpartition(".")
        modules.setdefault(module, []).append(f"`{last}`")
    return "\n".join(f"| `{module}` | {', '.join(lasts)} | |" for module, lasts in sorted(modules.items()))


def corrections():
    absent, listed = {name for name in PUBLIC if not exists(name)}, listed_as_absent()
    wrong = {"Absent, but not listed": absent - listed, "Listed, but present or not public": listed - absent}
    return "\n".join(f"{title}:\n{rows(names)}" for title, names in wrong.items() if names)


def test_the_docs_list_just_the_absent_names():
    assert len(PUBLIC) == 2380
    assert not (report := corrections()), report


if __name__ == "__main__":
    print(corrections())
