"""The `ToolContext` of a call in the toolbox's own process."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

from toolcrib.build.surroundings import Surroundings
from toolcrib.errors import ToolError, describe_exception
from toolcrib.ids import new_call_id
from toolcrib.support.context import Progress, ToolContext
from toolcrib.support.jsondata import encodable
from toolcrib.support.masking import Masker


class CallContext(ToolContext):
    """Masks what the tool reports, and tells the tool when its caller has gone.

    Attributes:
        abandoned: Whether the call has timed out or was cancelled.
    """

    abandoned = False

    def __init__(
        self,
        toolbox: Any,
        surroundings: Surroundings,
        cwd: Path,
        progress: Progress | None,
        masker: Masker,
    ) -> None:
        super().__init__(
            call_id=new_call_id(),
            app=surroundings.app,
            toolbox=toolbox,
            environ=surroundings.environ,
            root=surroundings.root,
            cwd=cwd,
            protected=surroundings.protected,
            progress=progress,
        )
        self._masker = masker

    def progress(self, done: float, total: float | None = None, message: str = "") -> None:
        if self.abandoned:
            raise ToolError("No one is waiting for this call any longer.", "interrupted")
        if self._progress is None:
            return
        try:
            self._progress(done, total, self._masker.text(encodable(str(message))))
        except Exception as error:
            cause = self._masker.text(describe_exception(error))
            logging.getLogger("toolcrib").warning("The progress callback raised %s", cause)
