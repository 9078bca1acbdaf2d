"""The study's steps remember their calls, so that each form is analysed just as the pool was."""

from collections.abc import Callable, Iterator
from functools import partial, wraps
from typing import Any, ClassVar, ParamSpec, TypeVar

from scorelab.errors import InputError
from scorelab.reporting import Block, Result, skipped
from scorelab.reporting.conclusion import AGAIN

Arguments = ParamSpec("Arguments")
Made = TypeVar("Made", bound=Result)


class Step(Result):
    """A result for one data set, made by a function that is marked as a `step`."""

    call: ClassVar[partial | None] = None  # until `step` records it

    def sources(self) -> Iterator[Result]:
        if self.call is None:
            return super().sources()
        given = (*self.call.args, *self.call.keywords.values())
        return (value for value in given if isinstance(value, Result))


class Skipped(Result):
    """What a step gives if the study's data are not `of` the kind that it needs. It is false."""

    of: Result
    why: str
    has_items = False

    def __bool__(self) -> bool:
        return False

    @property
    def pool(self) -> "Skipped":
        return self

    def view(self) -> Block:
        return skipped(self.why)


def step(function: Callable[Arguments, Made]) -> Callable[Arguments, Made]:
    """Record the call in its result, or skip it if its first argument has no item scores."""

    @wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        if args and isinstance(args[0], Result) and not getattr(args[0], "has_items", True):
            return Skipped(args[0], "This step needs item scores, and the study has only totals.")
        result = function(*args, **kwargs)
        vars(result)["call"] = partial(run, *args, **kwargs)
        return result

    return run


def repeated(result: Any, known: dict[Result, Result]) -> Any:
    """What the same calls give for another data set.

    `known` maps results to their counterparts. It starts with the two data sets, and gains every
    step on the way.
    """
    if not isinstance(result, Result):
        return result
    if result not in known:
        if not isinstance(result, Step) or result.call is None:
            raise InputError(f"A {type(result).__name__} is not from the current pool. {AGAIN}")
        args = [repeated(value, known) for value in result.call.args]
        keywords = {key: repeated(value, known) for key, value in result.call.keywords.items()}
        known[result] = result.call.func(*args, **keywords)
    return known[result]
