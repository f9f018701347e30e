"""The hook that applies a toolbox's mode and rules. It is added only where they can object."""

from toolcrib.contracts.call import Ask, Call, Deny
from toolcrib.contracts.hookspecs import hookimpl
from toolcrib.policy.rules import verdict


@hookimpl(tryfirst=True)
def toolcrib_validate_call(call: Call) -> Deny | Ask | None:
    return verdict(call.tool, call.toolbox.mode, call.toolbox.rules)
