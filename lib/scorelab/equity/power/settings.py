"""The keys of the simulation study of false alarms and power."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from scorelab.data import limits
from scorelab.data.settings import Count, Name, Numbers, Settings, listed


class PowerSettings(Settings):
    study: Literal["equity_power"] = "equity_power"
    simulated: bool = True
    test: str | None = None
    section: Name | None = None
    studies: Annotated[int, Field(ge=1, le=10_000)] = 20
    subgroup_sizes: Annotated[list[Count], BeforeValidator(listed)] = [200, 1000, 4000]
    violations: Numbers = [0.0, 1.0, 2.0]
    total_size: Count = 12000
    n_items: Annotated[int, Field(ge=10, le=limits.ITEMS)] = 60

    def other_inputs(self) -> dict[str, Path]:
        return {self.test: self.folder / self.test / "run.json"} if self.test else {}

    def conflicts(self) -> list[str]:
        if not self.subgroup_sizes or not self.violations:
            return ["`subgroup_sizes` and `violations` each need at least one value."]
        if max(self.subgroup_sizes) >= self.total_size:
            return ["`subgroup_sizes` should all be less than `total_size`."]
        if self.section and not self.test:
            return ["`section` names a section of `test`. Add that, or remove `section`."]
        return []
