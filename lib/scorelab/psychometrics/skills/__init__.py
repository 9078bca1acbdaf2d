"""A model of correlated skills: each item measures one skill, and a passage adds its own effect."""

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
