"""The plain ways to ask: for one reply, or for several that vote (Wang et al. 2022)."""

from cotstudy.methods.declare import method
from cotstudy.methods.draft import Draft, Passes


@method(interferes=False, rereads=False)
def once(reply: Draft) -> Passes:
    return (yield reply.continued())


@method(interferes=False, rereads=False, replies="samples")
def vote(reply: Draft, samples: int) -> Passes:
    """{samples} replies are sampled, and the commonest answer counts."""
    return (yield reply.continued())
