"""Chains of tools, written in TOML or Python, that are tools themselves."""

from typing import TYPE_CHECKING

from toolcrib.support import lazy_exports

if TYPE_CHECKING:
    from toolcrib_workflows.steps import Step
    from toolcrib_workflows.workflow import Workflow
else:
    __getattr__ = lazy_exports(__name__, {"Step": "steps", "Workflow": "workflow"})

__all__ = ["Step", "Workflow"]
