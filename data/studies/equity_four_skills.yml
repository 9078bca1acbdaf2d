# A simulated test of four skills, with a row for each rating. Every task is fair, but the marking
# is not: the Writing raters of 2026 are harsher, and remote candidates met harsher examiners.
study: score_equity
title: Score equity of a four-skill test
example: four_skills
responses: ratings.csv
items: items.csv            # the objective items and the criteria, each with its section
id_column: candidate
task_column: task
rater_column: rater
form_column: form
new_form: "2026"
reference_forms: ["2025"]
groups: [delivery]
score_step: 1               # report whole points, though two raters' mean may end in a half
