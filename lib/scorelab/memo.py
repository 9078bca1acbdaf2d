"""Results that many steps ask for are worked out once."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def remembered(function: Function) -> Function:
    """Keep each result with the first argument, which must be frozen, for as long as that lives."""

    @wraps(function)
    def recall(owner: object, *key: object) -> object:
        results = vars(owner).setdefault(f"_{function.__name__}_results", {})
        if key not in results:
            results[key] = function(owner, *key)
        return results[key]

    return cast(Function, recall)
