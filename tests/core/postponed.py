from __future__ import annotations

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from toolcrib import ToolContext


class Box(BaseModel):
    weight: int


def ship(path: Path, size: Literal["s", "m"], box: Box, context: ToolContext) -> list[object]:
    return [path, size, box]


def lost(where: Nowhere):  # noqa: F821
    pass
