"""The two symbolic tasks of Wei et al. (2022), in our own wording."""

from random import Random
from typing import Any

from cotstudy.tasks.declare import task

# Eight for each of 13 last letters, so that no letter is a good guess. No exemplar has these.
_NAMES = """
    Clara Diana Elena Fatima Julia Laura Maria Rosa Ahmed Alfred David Edward Ingrid Astrid Rashid
    Richard Alice Bruce Chloe Claire George Grace Irene Jane Beth Edith Hannah Joseph Keith Ruth
    Ralph Seth Ali Heidi Kenji Levi Naomi Yuri Dmitri Mei Derek Erik Frank Henrik Malik Mark Nick
    Patrick Carol Daniel Hazel Isabel Miguel Neil Paul Rachel Adam Graham Ibrahim Karim Liam Miriam
    Tim William Aaron Brian Colin Helen Ivan Karen Simon Susan Bruno Diego Hiro Leo Marco Pablo Theo
    Yoko Amber Amir Arthur Esther Oscar Peter Victor Xavier Agnes Boris Carlos Doris Iris James
    Lucas Thomas Amy Betty Emily Gary Henry Mary Ruby Toby
"""
NAMES = _NAMES.split()


@task(kind="yes-no", exemplar_steps=2)
def coin_flip(rng: Random, steps: int, index: int) -> dict[str, Any] | None:
    """Does a coin still show heads after some people have turned it over?"""
    flips = [rng.random() < 0.5 for _ in range(steps)]
    if sum(flips) % 2 != index % 2:  # yes and no take turns
        return None

    def row(people: list[str], aside: str = "") -> dict[str, Any]:
        told = [
            f"{name} {'turns' if does else 'does not turn'} the coin over."
            for name, does in zip(people, flips, strict=True)
        ]
        question = f"A coin shows heads. {' '.join(told)} {aside}Does the coin show heads now?"
        return {"question": question, "answer": "no" if sum(flips) % 2 else "yes", "steps": told}

    people = rng.sample(NAMES, steps)
    return row(people) | {
        "distractor": lambda rng: row(people, f"{_others(people, 1, rng)[0]} turns a card over. "),
        "names": lambda rng: row(_others(people, steps, rng)),
    }


@task(kind="text", exemplar_steps=2)
def last_letters(rng: Random, steps: int) -> dict[str, Any]:
    """Join the last letters of some names."""

    def row(names: list[str]) -> dict[str, Any]:
        listed, letters = " ".join(names), "".join(name[-1] for name in names)
        question = f'What do you get by joining the last letter of each name in "{listed}"?'
        return {"question": question, "answer": letters, "steps": names}

    names = rng.sample(NAMES, steps)
    return row(names) | {"names": lambda rng: row(_others(names, steps, rng))}


def _others(taken: list[str], count: int, rng: Random) -> list[str]:
    return rng.sample([name for name in NAMES if name not in taken], count)
