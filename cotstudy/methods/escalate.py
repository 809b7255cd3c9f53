"""The method `escalate`: asks twice cheaply, and thinks only if the two answers differ.

It uses only what docs/extending.md gives a plug-in, which imports these names from `cotstudy`.
"""

from cotstudy.methods.declare import method
from cotstudy.methods.draft import Draft, Passes


@method(needs="sampling", rereads=False)
def escalate(reply: Draft, to: str = "true") -> Passes:
    """It is asked twice, and a third time with “thinking: {to}” if the answers differ."""  # noqa: D401
    # Sample the model twice cheaply, and pay for thinking only if the answers differ. `to` is that
    # `thinking` setting: "true" switches thinking on, and "high" or the like sets an effort.
    first, second = yield [reply.continued(sample=0), reply.continued(sample=1)]
    if first.agrees_with(second):
        return first.finished(escalated=False)
    thoughtful = yield reply.continued(thinking=to)
    return thoughtful.finished(escalated=True)
