"""`search_term` beside `grep -rni`, over a copy of the standard library's `.py` files."""

import os
import shutil
import subprocess
import sysconfig
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks.harness import Row, seconds_each
from toolcrib import Toolbox

# Each has few enough matches that the search never stops early.
SEARCHES = {
    "an absent word": ("hookspec", False),
    "a word": ("getrecursionlimit", False),
    "a regex": (r"class \w+timeout\w*\(", True),
}


def copy_source(folder):
    library = Path(sysconfig.get_path("stdlib"))
    for file in library.rglob("*.py"):
        if "site-packages" not in (relative := file.relative_to(library)).parts:
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / relative)


def grep(folder, term, regex):
    # The C locale is grep's fastest. Its output is read, or it would stop at the first match.
    command = ["grep", "-rniE" if regex else "-rni", "-e", term, folder]
    return subprocess.run(command, capture_output=True, env={**os.environ, "LC_ALL": "C"}).stdout


def rows():
    with TemporaryDirectory() as folder, Toolbox(["search_term"], root=folder) as box:
        copy_source(Path(folder))
        for label, (term, regex) in SEARCHES.items():
            ours = partial(box["search_term"], term=term, regex=regex, max_results=1000)
            theirs = partial(grep, folder, term, regex)
            assert not ours()["truncated"] and ours()["match_count"] == theirs().count(b"\n")
            our_time, their_time = seconds_each(ours, theirs)
            work = f"`search_term` over the standard library's source, for {label}"
            yield Row(work, our_time, "`grep -rni`", their_time, 3)
