"""What a reader must know before trusting a study's tests, as sentences."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from cotstudy.compare import reasoning
from cotstudy.compare.contrasts import Contrast
from cotstudy.compare.doubts import losses
from cotstudy.compare.hints import hint_caveats
from cotstudy.compare.reasoning import NOTABLE_SHARE, thinks, thought_in
from cotstudy.compare.study import Arm, Study, listed
from cotstudy.methods.choose import ask_the_same

# One sentence names all the runs of which it is true, each with its count of replies.
COUNTED = {
    "thought": "The control thought before it answered, in {}. "
    "It does not show the model without a chain: try thinking: false.",
    "chains": "The control wrote chains anyway, in {}. "
    "It does not show the model without them: try a prefill such as 'The answer is'.",
    "cut off": "Over a tenth of the replies were cut off at max_new_tokens, in {}.",
    "refused": "The server refused over a tenth of the replies, in {}.",
    "empty": "Over a tenth of the replies came back empty, in {}.",
    "stayed on": "The model thought despite thinking: false, in {}.",
    "stayed off": "Thinking was asked for, but few replies or none show it, in {}.",
    "not graded": "Replies have no grade, and are left out of accuracy, in {}. "
    "`cotstudy run` has yet to ask their judge, the grader gave none, or a plug-in is missing.",
}


def caveats(study: Study, tests: list[Contrast]) -> Iterator[str]:
    if any(arm.run.missing_problem_sets for arm in study.arms):
        yield "GSM8K is missing: it could not be downloaded. See COTSTUDY_GSM8K."
    if len({arm.run.hardware for arm in study.arms} - {None}) > 1:
        yield "The runs differ in hardware or threads, so their seconds do not compare."
    for first, second in duplicates(study):
        yield f"{first} and {second} ask exactly the same. See their prompts with run --dry-run."
    counted = defaultdict(list)
    for arm in study.arms:
        if rounded := arm.run.rounded_to:
            yield f"{arm.model}: {arm.condition} ran with its weights rounded to {rounded}."
        if control := study.control_of(arm):
            yield from _differences(study, arm, control)
        if len(arm.served) > 1:
            whose, served = f"{arm.model}: the replies of {arm.condition}", " and ".join(arm.served)
            yield f"{whose} come from different models: {served}."
        for kind, count, of in _counts(study, arm):
            counted[kind].append(f"{study.name_of(arm)} ({count} of {of})")
    for test in (test for test in tests if test.left_out):
        yield (
            f"{test.arm.model}: {test.arm.condition} and {study.control} select different problems "
            f"for {test.measure}, so their test leaves out {test.left_out}. "
            "A difference may come from that selection alone."
        )
    yield from (
        text.format(listed(counted[kind])) for kind, text in COUNTED.items() if counted[kind]
    )
    yield from _judges(study)
    yield from _money(study)
    yield from hint_caveats(study)


def _counts(study: Study, arm: Arm) -> Iterator[tuple[str, int, int]]:
    size, wanted = len(arm.attempts), reasoning.wanted_thinking(study.conditions.get(arm.condition))
    is_ignored = wanted is not None and bool(wanted) != thinks(arm)
    if is_ignored:
        yield "stayed off" if wanted else "stayed on", thought_in(arm), size
    is_direct = any(reasoning.is_set_against_no_chain(study, each) for each in study.arms)
    if is_direct and arm.condition == study.control:
        if thinks(arm):
            if not is_ignored:
                yield "thought", thought_in(arm), size
        elif (chains := reasoning.chains_in(arm)) > NOTABLE_SHARE * size:
            yield "chains", chains, size
    if ungraded := size - len(arm.values("accuracy")):
        yield "not graded", ungraded, size
    replies = [reply for attempt in arm.attempts for reply in attempt.replies]
    counts = Counter[str](loss for attempt in arm.attempts for loss in losses(arm, attempt))
    at_the_limit = sum(any(s.stop_reason == "length" for s in each.segments) for each in replies)
    counts["cut off"] = max(counts["cut off"], at_the_limit)  # loops too, and rambling
    yield from ((k, n, len(replies)) for k, n in counts.items() if n > NOTABLE_SHARE * len(replies))


def _judges(study: Study) -> Iterator[str]:
    for name in (name for name, measure in study.measures.items() if measure.judge):
        if not any(("judges", name, "agreement") in arm.estimates for arm in study.arms):
            yield (
                f"The judge {name} is unchecked. To see how often it agrees with you, "
                "name a column of your own yes or no under its `labels`."
            )
        if any(missing := [name not in attempt.values for attempt in study.attempts]):
            yield f"The judge {name} gave no yes or no on {sum(missing)} of {len(missing)} replies."


def _money(study: Study) -> Iterator[str]:
    priced = [arm for arm in study.arms if arm.prices.model]
    if uncounted := [arm for arm in priced if ("cost", "price/per_1000") not in arm.estimates]:
        names = listed(map(study.name_of, uncounted))
        yield f"No money is given for {names}, since some replies have no count of tokens."
    unpriced = {
        name
        for arm in priced
        for attempt in arm.attempts
        for name, said in (attempt.reply.judged or {}).items()
        if said.served and name not in arm.prices.judges
    }
    for name in sorted(unpriced):
        yield f"The money leaves out the judge {name}, which has no price."


def duplicates(study: Study) -> Iterator[tuple[str, str]]:
    """Each condition that asks exactly what an earlier one does, with the first such."""
    askers = {(arm.model, arm.run.model_revision, arm.run.computed_by) for arm in study.arms}
    if study.control_model and len(askers) > 1:  # which is what the user named two runs to compare
        return
    generated = {arm.condition for arm in study.arms if arm.run.kind == "generated"}
    names = sorted(generated & study.conditions.keys(), key=lambda n: (n != study.control, n))
    for place, name in enumerate(names):
        for earlier in names[:place]:
            if ask_the_same(study.conditions[earlier], study.conditions[name]):
                yield name, earlier
                break


def _differences(study: Study, arm: Arm, control: Arm) -> Iterator[str]:
    is_one_model = arm.model == control.model
    other = control.condition if is_one_model else f"{control.model} · {control.condition}"
    both = f"{arm.model}: {arm.condition} and {other}"
    own, theirs = ({a.id: a.gold for a in each.attempts} for each in (arm, control))
    shared = own.keys() & theirs.keys()
    shorter = min(arm, control, key=lambda each: len(each.attempts))
    has_stopped = shorter.run.planned and len(shared) == len(shorter.attempts)
    if own.keys() != theirs.keys() and not has_stopped:
        yield (
            f"{both} cover different problems ({len(own)} and {len(theirs)}). "
            f"Their tests use the {len(shared)} that they share."
        )
    settings = [study.conditions.get(each.condition) for each in (arm, control)]
    is_reworded = len({each and each.variant for each in settings}) > 1
    if not is_reworded and (conflicts := sum(own[key] != theirs[key] for key in shared)):
        yield f"{both} have different gold answers for {conflicts} problem(s)."
    if is_one_model and arm.served and control.served and arm.served != control.served:
        served = " and ".join(", ".join(each.served) for each in (arm, control))
        yield f"{both} also differ in the model served: {served}."
    computed_by = ["engine", "device", "dtype"]
    for setting in ["model_revision", *computed_by] if is_one_model else computed_by:
        first, second = (getattr(each.run, setting) for each in (arm, control))
        if first and second and first != second:
            yield f"{both} also differ in {setting}: {first} and {second}."
