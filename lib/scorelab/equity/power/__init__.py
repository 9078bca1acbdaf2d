"""False alarms and power of score equity rules, in simulated studies with a known truth."""

import lazy_loader

# The names are listed in __init__.pyi, and load on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
