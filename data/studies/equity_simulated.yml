# A simulated stand-in with the design of Yoo, Manna, Monfils and Oh (2019), whose data are
# private. Every item works alike in every subgroup, so the true answer is "fair".
study: score_equity
title: Score equity of a listening and reading test
example: equity_stand_in
responses:
  "2014": form_2014.csv
  2013A: form_2013A.csv
  2013B: form_2013B.csv
items: items.csv
new_form: "2014"
reference_forms: [2013A, 2013B]
groups: [gender, age, education, major, years_of_study, repeater]
missing_background: drop    # as in the paper: only complete questionnaires count
scale: scale.csv            # each reference form's raw scores on a 0-100 scale
score_step: 1
composite: true
cut_scores: [110, 160]      # illustrative passing marks on the 0-200 composite

collapse:                   # the paper's Appendix A
  age:
    Younger than 22: {below: 22}
    22 to 41: {from: 22, below: 42}
    42 or older: {from: 42}
  education:
    Undergraduate:
      - Undergraduate college or university (for bachelor's degree)
    Graduate:
      - Graduate or professional school (for master's or doctoral degree)
    Other:
      - Elementary school (primary school)
      - General secondary school (junior high school)
      - Secondary school for university entrance (high school)
      - Vocational/technical high school
      - Vocational/technical school after high school
      - Community/junior college (for associate degree)
      - Language institution
  major:
    Liberal arts: [Liberal arts]
    Social studies / law / business: [Social studies/law, Business]
    Sciences / health / engineering / architecture: [Sciences, Health, Engineering/architecture]
    Other / none: [Other / none]
  years_of_study:
    Fewer than 6:
      - Less than or equal to 4 years
      - More than 4 years but less than or equal to 6 years
    At least 6 but fewer than 10:
      - More than 6 years but less than or equal to 10 years
    10 or more:
      - More than 10 years
  repeater:
    Never: [Never]
    Once or more: [Once, Twice, Three times or more]
