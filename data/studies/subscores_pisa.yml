# Real data: the reading, mathematics and science items of PISA 2009, United States (OECD).
# 5,233 students took 13 booklets. The items table says which items share a passage.
study: subscore_structure
title: Subscore structure of PISA 2009, United States
source: OECD, PISA 2009 database (2010), www.oecd.org/pisa
example: pisa_2009
responses: responses.csv
items: items.csv
form_column: booklet
groups: [home_language]
cluster_column: school
