"""Example data: simulated stand-ins for the papers' data, and real public data.

Each example is a module here with `write(folder, seed)`.
"""

SIMULATED = frozenset({"equity_stand_in", "four_skills", "subscore_stand_in"})
NAMES = SIMULATED | {"pisa_2006", "pisa_2009"}
