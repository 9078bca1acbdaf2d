"""The methods that a score equity study can choose, and the choices that do not go together."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from inspect import signature

from scorelab.names import quote, suggest
from scorelab.psychometrics import irt
from scorelab.psychometrics.irt.curves import Array
from scorelab.psychometrics.observed import EQUATINGS as TABLE_EQUATINGS

EQUIVALENT_GROUPS = ("random_groups", "single_group")
DESIGNS = ("internal_anchor", "external_anchor", *EQUIVALENT_GROUPS)
CHOICES = {
    "model": tuple(irt.MODELS),
    "linking": tuple(irt.LINKINGS),
    "equating": (*irt.EQUATINGS, *TABLE_EQUATINGS),
    "design": DESIGNS,
}
PROPER_NAMES = {
    "2pl": "2PL",
    "3pl": "3PL",
    "rasch": "Rasch",
    "stocking_lord": "Stocking–Lord",
    "haebara": "Haebara",
    "mean_mean": "mean/mean",
    "mean_sigma": "mean/sigma",
    "true_score": "IRT true-score",
    "observed_score": "IRT observed-score",
    "tucker": "Tucker",
    "levine": "Levine",
    "circle_arc": "circle-arc",
}
CLASHES = {
    ("rasch", "mean_sigma"): "a Rasch link is a shift, so there is no spread to match",
} | {
    (design, chained): f"with no anchor to chain through, use {direct}"
    for design in EQUIVALENT_GROUPS
    for chained, direct in [
        ("chained_linear", "tucker"),
        ("levine", "tucker"),
        ("chained_equipercentile", "frequency_estimation"),
    ]
}
# These assume that the total depends on the anchor in one way in both forms' groups.
ASSUME_SIMILAR_GROUPS = ("frequency_estimation", "tucker", "kernel")


@dataclass(frozen=True)
class Method:
    """One value for each of the keys in CHOICES."""

    model: str = "2pl"
    linking: str = "stocking_lord"
    equating: str = "true_score"
    design: str = "internal_anchor"

    @classmethod
    def of(cls, settings: object) -> "Method":
        """The method that a study's settings choose."""
        return cls(**{key: getattr(settings, key) for key in CHOICES})

    @property
    def uses_items(self) -> bool:
        """Whether it equates through item curves, rather than total and anchor scores."""
        return self.equating in irt.EQUATINGS

    @property
    def anchored(self) -> bool:
        return self.design not in EQUIVALENT_GROUPS

    @property
    def without_model(self) -> "Method":
        """Equipercentile equating in this design: through the anchor, if there is one."""
        equating = "chained_equipercentile" if self.anchored else "frequency_estimation"
        return Method(equating=equating, design=self.design)

    @property
    def assumes_similar_groups(self) -> bool:
        return self.anchored and self.equating in ASSUME_SIMILAR_GROUPS

    def from_tables(self, degree: int) -> Callable[[Array, Array], Array]:
        """Its function from two forms' tables of total by anchor score to equivalents."""
        equate = TABLE_EQUATINGS[self.equating]
        options = {"degree": degree, "internal": self.design == "internal_anchor"}
        return partial(
            equate, **{k: v for k, v in options.items() if k in signature(equate).parameters}
        )

    def problems(self) -> list[str]:
        """Why this method cannot be used; empty if it can."""
        unknown = [
            f"{key}: {quote(value)} is unknown. {suggest(value, CHOICES[key])}"
            for key, value in vars(self).items()
            if value not in CHOICES[key]
        ]
        if unknown:
            return unknown
        named = {value: f"{key}: {value}" for key, value in vars(self).items()}
        clashes = {pair: why for pair, why in CLASHES.items() if set(pair) <= set(named)}
        for key in "model", "linking":
            if (value := getattr(self, key)) == getattr(Method, key):
                continue
            if not self.uses_items:
                clashes[value, self.equating] = f"that method fits no item model, so remove {key}"
            elif key == "linking" and not self.anchored:
                clashes[value, self.design] = "equivalent groups need no link, so remove linking"
        return [
            f"'{named[a]}' does not go with '{named[b]}': {why}." for (a, b), why in clashes.items()
        ]

    def __str__(self) -> str:
        model, linking, equating = (
            PROPER_NAMES.get(name, name.replace("_", " "))
            for name in (self.model, self.linking, self.equating)
        )
        steps = [f"{model} calibration"] * self.uses_items
        steps += [f"{linking} linking"] * (self.uses_items and self.anchored)
        return ", ".join([*steps, f"{equating} equating"])
