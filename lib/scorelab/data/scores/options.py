"""Whether chosen options are written as their keys are. If not, they would all score 0."""

import numpy as np

from scorelab.data.scores.points import Answers, Scorer
from scorelab.data.scores.values import DECLARE, WORDS, Token, shown
from scorelab.names import quote, some, tidy

MOST_OPTIONS = 12  # an item with more different answers is typed, not chosen
MOST_NUMBERED = 6  # options; a higher number among them is a code
ENOUGH = 50  # answers to an item, of which one at least is right
_ALPHABETS: tuple[set[Token], ...] = set("abcde"), {1.0, 2.0, 3.0, 4.0, 5.0}
_RECODE = "Write everybody's answers as the keys are written"
_UNLIKE = f"is not written like the keys. {_RECODE}. {DECLARE}"
_CASE = (
    "differs from the key only by letter case or a full stop. Set `match_case: true` if that "
    "makes it wrong, or `match_case: false` if not"
)


def check_options(scorer: Scorer, forms: dict[str, list[Answers]]) -> None:
    """Refuse keys that nobody chose, and options that are foreign to their item or person."""
    keys = {item: scorer.keys(item) for item in scorer.seen if item.key}
    every_key = {key for own in keys.values() for key in own}
    options = {option for item in keys for option in scorer.seen[item]}
    # The keys, and the usual options that go with them but happen to be no item's key.
    offered = every_key.union(*(alphabet for alphabet in _ALPHABETS if every_key & alphabet))
    marks = all(len(shown(key)) == 1 for key in every_key)  # to choose, and not to type
    # Once keys have been through a study, a few people who miss them prove nothing.
    doubted = not scorer.intake.saved or (marks and not options <= offered)
    for form, answers in forms.items():
        keyed = [each for each in answers if each.item.key and each.said]
        for each in keyed:
            if (said := set(each.said.values())).intersection(keys[each.item]):
                continue
            many = each.column.counts()[list(each.said)].sum() >= ENOUGH
            if many or (doubted and options.isdisjoint(keys[each.item])):
                scorer.intake.problems.append(
                    f"On form {quote(form)} nobody chose the key {quote(each.item.key)} of "
                    f"{quote(each.item.name)}, only {some(sorted(map(shown, said)))}. {_RECODE}; "
                    "or correct the key, or remove it if the responses are already scored. An "
                    "item whose options were reordered needs a name of its own."
                )
                scorer.faults.pop(_UNLIKE, None)
                return
        chosen = [each for each in keyed if len(scorer.seen[each.item]) <= MOST_OPTIONS]
        for each in chosen if scorer.intake.settings.match_case is None else ():
            _check_case(scorer, each)
        if len(chosen) >= 3 and (marks or len(chosen) >= len(keyed) / 2):
            _check_people(scorer, chosen, offered, fewest=0 if marks else 30)
    if all(isinstance(key, str) or 0 <= key <= MOST_NUMBERED for key in every_key):
        for item, own in keys.items():  # Among letters, only 0 is a number that marks an omission.
            top = 0 if marks and all(isinstance(key, str) for key in own) else MOST_NUMBERED
            for value in scorer.seen[item]:
                if isinstance(value, float) and not 0 <= value <= top:
                    scorer.faults[_UNLIKE].append((item, value))


def _check_people(scorer: Scorer, chosen: list[Answers], offered: set[Token], fewest: int) -> None:
    """Refuse a person whose answers are mostly neither `offered` nor used by the abler people.

    With under `fewest` of those, it is not known which options there are.
    """
    if all(offered.issuperset(each.said.values()) for each in chosen):
        return
    points = np.array([each.each(scorer.keys(each.item).count, np.int8) for each in chosen])
    right, answered = (points > 0).sum(axis=0), (points >= 0).sum(axis=0)
    share = right / np.maximum(answered, 3)
    able = (share >= share.max() / 2) & (right > 0)
    usual = offered | {e.said.get(c, "") for e in chosen for c in np.unique(e.column.codes[able])}
    foreign = np.array([each.each(lambda v: v not in usual, np.int8) > 0 for each in chosen])
    odd = (foreign.sum(axis=0) > np.maximum(answered / 2, 2)) & (able.sum() >= fewest)
    for person in np.flatnonzero(odd)[:1]:
        for each in (chosen[j] for j in np.flatnonzero(foreign[:, person])):
            scorer.faults[_UNLIKE].append((each.item, each.said[each.column.codes[person]]))


def _check_case(scorer: Scorer, answers: Answers) -> None:
    """A few people's `paris` is careless typing. Many people's may be another option."""
    item, table, column, said, _ = answers
    for key in scorer.keys(item):
        if isinstance(key, float) or key in WORDS or (len(key) == 1 < len(set(said.values()))):
            continue
        counts, texts = column.counts(), column.shown()
        least = max(3, 0.05 * counts[list(said)].sum())
        common = {texts[c]: c for c, value in said.items() if value == key and counts[c] >= least}
        listed = set(map(tidy, (item.key or "").split("|")))
        for text in sorted(common.keys() - listed) if len(common) > 1 else ():
            scorer.intake.fault(table, column, column.codes == common[text], _CASE, "item")
