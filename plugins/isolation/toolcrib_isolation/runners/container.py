"""The `container` runner."""

from __future__ import annotations

import math
import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from toolcrib import ToolError
from toolcrib.support import child_environment
from toolcrib_isolation.runners.base import DEFAULT_WORKERS, IsolatedRunner

if TYPE_CHECKING:
    from toolcrib import Call, FileSpec, Tool, Volume
    from toolcrib_isolation.children import Child, Launch
    from toolcrib_isolation.environments import Environment

_FOR_ENGINE = re.compile(r"(DOCKER|CONTAINERS?|PODMAN|XDG|DBUS|SSH|STORAGE)_.*")
_NO_IMAGE = re.compile(r"image not known|no such image|unable to find image", re.IGNORECASE)
_HOST = Path("/.toolcrib")
# The shell stays, because the first process of a container ignores the signals of its own.
_RUN_PYTHON = (
    'for name in "$0" python3 python; do command -v "$name" >/dev/null && { "$name" "$@"; exit; }; '
    'done; echo "The image has no Python. Choose one that has $0." >&2; exit 127'
)


class ContainerRunner(IsolatedRunner):
    """Runs tools in containers, through the Podman or Docker command line.

    Args:
        image: For tools that declare none.
        engine: `podman`, `docker` or the path of one. By default, the first that is installed.
        memory: The most that a container may use, such as `512m`.
        cpus: How many processors' worth of time it gets.
        network: False leaves it only a loopback of its own.
        max_workers: How many calls run at once.
    """

    def __init__(
        self,
        image: str | None = None,
        engine: str | None = None,
        memory: int | str | None = None,
        cpus: float | None = None,
        network: bool = True,
        max_workers: int = DEFAULT_WORKERS,
    ) -> None:
        super().__init__(memory, max_workers)
        if cpus is not None and not 0.01 <= cpus < math.inf:
            raise ValueError(f"cpus must be 0.01 or more, not {cpus!r}.")
        self._image, self._engine = image, engine
        self._options = ["--cap-drop=ALL", "--security-opt=no-new-privileges", "--pids-limit=2048"]
        if self._memory is not None:
            self._options += [f"--memory={self._memory}", f"--memory-swap={self._memory}"]
        self._options += [] if cpus is None else [f"--cpus={cpus}"]
        self._options += [] if network else ["--network=none"]

    def _check(self, tool: Tool) -> None:
        if not (tool.image or self._image):
            fix = "Declare one, or give the 'image' setting."
            raise ToolError(f"{tool.name} has no image to run in. {fix}", "not_configured")
        find_engine(self._engine)

    def _python(self, environment: Environment | None) -> tuple[str, list[str]]:
        path = [str(self._inside(environment.packages))] if environment else []
        return "python{}.{}".format(*sys.version_info), path

    def _inside(self, path: Path) -> Path:
        # The image may have its own files at the host's paths, or not let its user in there.
        return _HOST / path.relative_to("/")

    def _not_started(self, call: Call, child: Child) -> ToolError:
        engine, image = Path(child.launch.command[0]).name, call.tool.image or self._image
        if _NO_IMAGE.search(child.stderr.text):
            return ToolError(
                f"{call.tool.name} needs the image {image}, which is not on this machine. "
                f"Run: {engine} pull {image}",
                "not_configured",
            )
        error = super()._not_started(call, child)
        return ToolError(f"{error.message} (in {image}, with {engine})", error.kind)

    def _arrange(
        self, launch: Launch, call: Call, command: Sequence[str], needs: Sequence[Path]
    ) -> None:
        tool, engine = call.tool, find_engine(self._engine)
        name = f"toolcrib-{os.urandom(8).hex()}"
        words = [engine, "run", "--interactive", f"--name={name}", "--pull=never", *self._options]
        words += ["--log-driver=none", "--stop-timeout=0", "--entrypoint=/bin/sh"]
        # Docker's client can report 0 for a failure, if it also removes the container.
        launch.removes_itself = "podman" in Path(engine).name
        if launch.removes_itself:
            words += ["--rm", "--http-proxy=false"]
            if tool.timeout and tool.function is None:
                words.append(f"--timeout={math.ceil(tool.timeout) + 1}")
        for path in needs:
            is_ours = launch.folder is not None and path.is_relative_to(launch.folder)
            words += _mount(str(path), str(self._inside(path)), "ro,z" if is_ours else "ro")
        for file in tool.with_files:
            words += _mount(str(launch.add_file(_content(file, call))), file.destination, "z")
        for volume in tool.with_volumes:
            words += _mount(_source(volume, call), *volume.path.split(":", 1))
        if tool.function is None and (environment := self._environment(tool)):
            words.append(f"--env=PYTHONPATH={self._inside(environment.packages)}")
        arguments = command[1:] if tool.function is None else ["-c", _RUN_PYTHON, *command]
        launch.command = [*words, "--", str(tool.image or self._image), *arguments]
        launch.env = engine_environment()
        # When memory runs out, Podman's monitor leaves a file called "oom" where it was started.
        launch.cwd = launch.private_folder()
        launch.remove = [engine, "rm", "--force", "--volumes", name]


def find_engine(chosen: str | None = None) -> str:
    for name in [chosen] if chosen else ["podman", "docker"]:
        if found := shutil.which(name):
            return os.path.abspath(found)
    missing = f"{chosen}, which is not" if chosen else "podman or docker, and neither is"
    raise ToolError(
        f"The container runner needs {missing} on PATH. Install it, as in: apt install podman",
        "not_configured",
    )


def engine_environment() -> dict[str, str]:
    return child_environment(os.environ, filter(_FOR_ENGINE.fullmatch, os.environ))


def _mount(source: str, destination: str, options: str = "rw") -> Iterator[str]:
    if ":" in source + destination or not destination.startswith("/"):
        raise ToolError(
            f"{source} cannot be mounted at {destination!r}. Give an absolute path in the "
            "container, and no colon in either.",
            "not_configured",
        )
    yield f"--volume={source}:{destination}:{options}"


def _on_host(path: str, call: Call) -> Path:
    return (call.context.root or call.toolbox.config_dir) / os.path.expanduser(path)


def _content(file: FileSpec, call: Call) -> bytes:
    if file.content is not None:
        return file.content.encode()
    try:
        return _on_host(os.path.expandvars(file.source or ""), call).read_bytes()
    except OSError as error:
        fault = f"The source of {file.destination} cannot be read: {error}. Correct with_files."
        raise ToolError(fault, "not_configured") from None


def _source(volume: Volume, call: Call) -> str:
    if "/" not in volume.name and not volume.name.startswith((".", "~")):
        return volume.name
    folder = _on_host(volume.name, call)
    if not folder.exists():
        fault = f"{call.tool.name} mounts {folder}, which does not exist. Create it."
        raise ToolError(fault, "not_configured")
    return os.path.abspath(folder)
