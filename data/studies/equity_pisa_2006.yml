# Real data: the reading items of PISA 2006 in 26 countries (OECD). Two clusters of items, A and B,
# were handed out at random within schools. Does a score on A convert to B alike in every country?
study: score_equity
title: Score equity by country, PISA 2006 reading
source: OECD, PISA 2006 database (2007), www.oecd.org/pisa
example: pisa_2006
responses: random_groups.csv
items: items.csv
form_column: form
new_form: A
reference_forms: [B]
design: random_groups
groups: [country]
weight_column: weight       # every country counts about equally
cluster_column: school
exclude_items: [R102Q04A, R102Q07, R220Q02B]    # each is blank for one or two whole countries
omitted: wrong              # the other blanks are items not reached
replication:                # other students, who took both clusters
  responses: single_group.csv
  design: single_group
  id_column: student
