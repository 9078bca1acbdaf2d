# A simulated stand-in with the design of Reckase and Xu (2015), whose data are private.
# Its items measure five invented skills, so the report can show how much of the truth is found.
study: subscore_structure
title: Subscore structure of an academic English test
example: subscore_stand_in
responses: responses.parquet
layout: long
items: items.csv
form_column: form
groups: [first_language]
pool_size: 100              # the paper's 100 most used items
forms: 4                    # and its four most taken forms

collapse:                   # the paper's Asian group
  first_language:
    ASN: [CMN, JPN, KOR, YUE]
    ENG: [ENG]
    URD: [URD]
    Other: [Other]
