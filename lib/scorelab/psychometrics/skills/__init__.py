"""A confirmatory model of correlated skills, with an effect for passages and dependent items."""
