"""The first code in a worker. It is sent as text, to a Python that may be of any version."""

import os
import sys
from importlib.machinery import PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Lender:
    """Finds the host's packages, after everything that the worker has of its own."""

    def __init__(self, modules: "list[tuple[str, str]]", extras: "list[str]") -> None:
        self.modules = modules
        self.metadata = [path for path in extras if path.endswith(".dist-info")]

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        folders = [os.path.dirname(place) for top, place in self.modules if top == name]
        return PathFinder.find_spec(name, folders) if folders else None

    def find_distributions(self, context: "Any" = None) -> "Any":
        import re
        from importlib.metadata import Distribution

        wanted = re.sub(r"[-_.]+", "_", getattr(context, "name", None) or "").lower()
        for path in self.metadata:
            if wanted in ("", os.path.basename(path).partition("-")[0].lower()):
                yield Distribution.at(path)


def start(version: "tuple[int, int]", path: "list[str]", loan: "Any") -> None:
    # From here on, what anyone prints goes to standard error, and standard input is empty.
    requests, replies = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if sys.version_info[:2] != version:
        theirs, ours = (".".join(map(str, v)) for v in (sys.version_info[:2], version))
        sys.exit("It has Python " + theirs + ", and the host's code needs Python " + ours + ".")
    sys.path[:] = path + [folder for folder in sys.path if folder not in path]
    sys.meta_path.append(Lender(*loan))

    from toolcrib_isolation.workers.serving import serve

    serve(requests, replies)
