"""What `Report` returns last."""

from dataclasses import dataclass

from scorelab.reporting.blocks import Block


@dataclass(frozen=True, repr=False)
class Conclusion(Block):
    subject: str = ""
