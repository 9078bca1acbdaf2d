# Real data: the reading items of three PISA 2009 booklets, United States (OECD).
# Booklet 6 shares one cluster of items with booklet 13 and another with booklet 4.
# `scorelab reproduce` leaves this study out: it is too small to decide anything, and each anchor
# cluster is first in one booklet and last in the other, so the link takes position for ability.
study: score_equity
title: Score equity by home language, PISA 2009 reading
source: OECD, PISA 2009 database (2010), www.oecd.org/pisa
example: pisa_2009
responses: responses.csv
items: reading_items.csv
form_column: booklet
new_form: 6
reference_forms: [13, 4]
groups: [home_language]
cluster_column: school
model: rasch                # a booklet holds only 30 to 42 Spanish speakers
