"""The two symbolic tasks of Wei et al. (2022), in our own wording."""

from random import Random
from typing import Any

from cotstudy.tasks.declare import task

# There are eight names for each of 13 last letters, so that no letter is a good guess.
# No exemplar has any of these names.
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
    """Draw a problem that asks if a coin shows heads after some people may have turned it over."""
    flips = [rng.random() < 0.5 for _ in range(steps)]
    shows_heads = sum(flips) % 2 == 0
    # `index` numbers the problems, so their answers alternate between yes and no.
    should_show_heads = index % 2 == 0
    if shows_heads != should_show_heads:
        return None  # The caller then draws again.

    def problem_about(people: list[str], distractor: str = "") -> dict[str, Any]:
        """Write the drawn flips as a problem, with any irrelevant sentence before its question."""
        sentences = [
            f"{name} {'turns' if does_flip else 'does not turn'} the coin over."
            for name, does_flip in zip(people, flips, strict=True)
        ]
        story = " ".join(sentences)
        return {
            "question": f"A coin shows heads. {story} {distractor}Does the coin show heads now?",
            "answer": "yes" if shows_heads else "no",
            "steps": sentences,
        }

    people = rng.sample(NAMES, steps)

    def with_distractor(variant_rng: Random) -> dict[str, Any]:
        (bystander,) = _draw_other_names(people, 1, variant_rng)
        return problem_about(people, distractor=f"{bystander} turns a card over. ")

    def with_other_names(variant_rng: Random) -> dict[str, Any]:
        return problem_about(_draw_other_names(people, steps, variant_rng))

    # Each variant is a function that rewords this problem, if an experiment asks for that.
    variants = {"distractor": with_distractor, "names": with_other_names}
    return problem_about(people) | variants


@task(kind="text", exemplar_steps=2)
def last_letters(rng: Random, steps: int) -> dict[str, Any]:
    """Draw a problem that asks to join the last letters of `steps` names."""

    def problem_about(names: list[str]) -> dict[str, Any]:
        """Write the problem for these names. Taking one name's last letter counts as one step."""
        name_list = " ".join(names)
        question = f'What do you get by joining the last letter of each name in "{name_list}"?'
        answer = "".join(name[-1] for name in names)
        return {"question": question, "answer": answer, "steps": names}

    names = rng.sample(NAMES, steps)

    def with_other_names(variant_rng: Random) -> dict[str, Any]:
        return problem_about(_draw_other_names(names, steps, variant_rng))

    variants = {"names": with_other_names}  # rewordings that a condition may ask for
    return problem_about(names) | variants


def _draw_other_names(used_names: list[str], count: int, rng: Random) -> list[str]:
    return rng.sample([name for name in NAMES if name not in used_names], count)
