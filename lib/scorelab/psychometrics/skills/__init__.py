"""A confirmatory model of correlated skills, with an effect for passages and dependent items."""

from scorelab.psychometrics.skills.answers import given, sum_over
from scorelab.psychometrics.skills.fitting import SkillFit, fit, fit_skills
from scorelab.psychometrics.skills.model import SkillModel

__all__ = ["SkillFit", "SkillModel", "fit", "fit_skills", "given", "sum_over"]
