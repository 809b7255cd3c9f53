"""A puzzle whose difficulty has a dial: put a race's runners in order, from shuffled clues."""

from itertools import pairwise
from random import Random
from typing import Any

from cotstudy.tasks.declare import task
from cotstudy.tasks.sources.symbolic import NAMES


@task(kind="number")
def finishing_order(rng: Random, steps: int) -> dict[str, Any]:
    """Draw a race with `steps` clues, and ask how many runners finished ahead of one of them.

    Each clue names two runners who finished one after the other, so the clues fix the whole order.
    They are shuffled, and each says "ahead of" or "behind" at random.
    """
    runner_count = steps + 1
    runners = rng.sample(NAMES, runner_count)  # in the order in which they finished
    clues = []
    for earlier, later in pairwise(runners):
        wordings = [
            f"{earlier} finished just ahead of {later}.",
            f"{later} finished just behind {earlier}.",
        ]
        clues.append(rng.choice(wordings))
    rng.shuffle(clues)
    count_ahead = rng.randrange(runner_count)
    return {
        "question": (
            f"{runner_count} runners were in a race, with no ties. {' '.join(clues)} "
            f"How many runners finished ahead of {runners[count_ahead]}?"
        ),
        "answer": count_ahead,
        "steps": clues,
        "runners": runner_count,  # a column, for `--by`
    }
