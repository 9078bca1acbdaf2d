# False alarms and power of the paper's rules and of the verdicts, in simulated studies.
# Raise `studies` for steadier rates; the time grows in proportion.
study: equity_power
title: False alarms and power of score equity rules
studies: 20
subgroup_sizes: [200, 1000, 4000]
violations: [0, 1, 2]       # the subgroup's true RESD, in DTMs
total_size: 8000
n_items: 40
