"""A puzzle whose difficulty has a dial: put friends in order of height, from shuffled clues."""

from itertools import pairwise
from random import Random
from typing import Any

from cotstudy.tasks.declare import task
from cotstudy.tasks.sources.symbolic import NAMES


@task(kind="number")
def heights(rng: Random, steps: int) -> dict[str, Any]:
    """Draw `steps` clues about friends' heights, and ask how many are taller than one of them.

    Each clue compares two friends who are next to each other in height, so the clues fix the whole
    order. They are shuffled, and each says "taller" or "shorter" at random.
    """
    friend_count = steps + 1
    friends = rng.sample(NAMES, friend_count)  # from the tallest to the shortest
    clues = []
    for taller, shorter in pairwise(friends):
        wordings = [f"{taller} is taller than {shorter}.", f"{shorter} is shorter than {taller}."]
        clues.append(rng.choice(wordings))
    rng.shuffle(clues)
    taller_count = rng.randrange(friend_count)
    return {
        "question": (
            f"{friend_count} friends compare their heights. {' '.join(clues)} "
            f"How many of them are taller than {friends[taller_count]}?"
        ),
        "answer": taller_count,
        "steps": clues,
        "friends": friend_count,  # a column, for `--by`
    }
