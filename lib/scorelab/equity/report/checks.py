"""Can these data carry the study? The checks of the data and of the links."""

from dataclasses import replace

from scorelab.equity.analysis.link_checks import DRIFT, EQUIVALENCE
from scorelab.equity.design.structure import Design
from scorelab.equity.report.base import BaseReport, Finding, Urgency
from scorelab.equity.report.wording import capital, listed
from scorelab.psychometrics.checks import Check, Checks
from scorelab.reporting import Block, checks

EVIDENCE = ("checks",)


def show(report: BaseReport, plan: Design) -> Block:
    done = plan.checks if len(plan.sections) > 1 else Checks(map(_unnamed, plan.checks))
    report.found["checks"] = findings(done)
    return checks.show(report, plan.responses, done)


def _unnamed(check: Check) -> Check:
    """A test's only section needs no name."""
    rest = check.detail.removeprefix(f"{check.section}: ")
    return check if rest == check.detail else replace(check, detail=capital(rest))


def findings(done: Checks) -> list[Finding]:
    """Each failed check, and whatever was handled in a way that could move a result."""
    kinds: dict[tuple[str, str], list[Check]] = {}
    for check in done:
        kinds.setdefault((check.outcome, check.name), []).append(check)
    found, routine = [], []
    for (outcome, name), these in kinds.items():
        if outcome == "failed":
            step = "Use no withheld result. Mend what the failed check names, and run again."
            found.append(
                Finding(
                    Urgency.FAILED,
                    f"Failed check: {name}",
                    checks.details(these, 2),
                    EVIDENCE,
                    step,
                )
            )
        elif outcome == "handled" and name == EQUIVALENCE:
            step = "Make sure that the forms went to people at random, or link through the anchors."
            lead = "The forms' groups may not be equally able, as the study assumes."
            gaps = checks.details(these, 2)
            found.append(Finding(Urgency.CAUTION, "Unlike groups", gaps, EVIDENCE, step, lead))
        elif faults := checks.lead(Checks(these)):
            found.append(Finding(Urgency.CAUTION, capital(name), faults[name], EVIDENCE))
        elif outcome == "handled" and name != DRIFT:  # which has a section of its own
            routine.append(name)
    if routine:
        text = f"Found in the data, and handled: {listed(routine)}."
        found.append(Finding(Urgency.ASSUMED, "Data checks", text, EVIDENCE))
    elif all(check.outcome == "passed" for check in done):
        found.append(
            Finding(Urgency.ASSUMED, "Data checks", "Every check of the data passed.", EVIDENCE)
        )
    return found
