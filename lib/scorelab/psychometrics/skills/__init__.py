"""A confirmatory model of correlated skills, with an effect for passages and dependent items."""

from scorelab.psychometrics.skills.answers import Answers, gather, given, sum_over
from scorelab.psychometrics.skills.fitting import SkillFit, fit, fit_skills
from scorelab.psychometrics.skills.model import SkillModel

__all__ = [
    "Answers",
    "SkillFit",
    "SkillModel",
    "fit",
    "fit_skills",
    "gather",
    "given",
    "sum_over",
]
