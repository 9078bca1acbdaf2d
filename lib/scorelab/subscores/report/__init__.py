"""The subscore report: a module for each section of the notebook."""

from collections import defaultdict
from collections.abc import Mapping

import pandas as pd

from scorelab.reporting import Report
from scorelab.subscores.analysis import Analysis
from scorelab.subscores.report import (
    added_value,
    candidates,
    checks,
    clusters,
    composites,
    correlations,
    detect,
    dimensions,
    factors,
    findings,
    profiles,
    rasch,
    reliability,
    replication,
    sample,
    skills,
    verdicts,
)
from scorelab.subscores.report.shared import SPLITS, BaseReport, on_stand_in, stack
from scorelab.subscores.sample.data_sets import POOL

WITH_TABLES = (
    *(rasch, correlations, dimensions, factors, clusters, composites, candidates),
    *(reliability, added_value, skills, verdicts, profiles),
)


def _save_tables(report: Report, analyses: Mapping[str, Analysis]) -> None:
    """Save each section's tables, with the rows of every data set."""
    rows: dict[tuple[str, str], dict[str, pd.DataFrame]] = defaultdict(dict)
    for data_set, analysis in analyses.items():
        for section in WITH_TABLES:
            for name, table, caption in section.saved(analysis):
                rows[name, caption][data_set] = table
        if on_stand_in(report):
            truth = "How much of the simulated structure was recovered."
            rows["recovery", truth][data_set] = clusters.recovery(
                analysis.data, analysis.tree, analysis.clusters
            )
    for (name, caption), tables in rows.items():
        report.save(name, stack(tables, "data_set"), caption)
    pairs = correlations.item_pairs(analyses[POOL])
    report.save("item_pairs", pairs, "Correlations and angles among the pool's most used items.")


class SubscoreReport(BaseReport):
    keys = ("data_set", "other_data_set", "source", "variable", "group", "cluster")
    labels = {"source": {source: words.capitalize() for source, words in SPLITS.items()}}
    headings = {
        "n": "People",
        "cluster": "Subscore",
        "source": "Split",
        "alpha": "α",
        "item_names": "Item names",
        "rmsr": "RMS residual",
        "items_taken": "Items a person takes",
        "manova_p": "MANOVA p",
        "largest_bend": "Largest bend (SD)",
        "prmse_subscore": "PRMSE, subscore",
        "prmse_total": "PRMSE, total",
        "prmse_augmented": "PRMSE, augmented",
        "gain_low": "95% from",
        "gain_high": "to",
        "more_items": "More items, to stand alone",
        "omega": "ω",
        "needed": "What it would take",
        "n_effective": "Effective people",
    }

    checks = checks.show
    data_sets = sample.show
    rasch_fit = rasch.show
    correlations = correlations.show
    dimensions = dimensions.show
    detect = detect.show
    factors = factors.show
    angles = clusters.show_angles
    stability = clusters.show_stability
    clusters = clusters.show
    composites = composites.show
    candidates = candidates.show
    reliability = reliability.show
    added_value = added_value.show
    for_people = skills.show_people
    for_groups = skills.show_groups
    skills = skills.show
    subscore_items = verdicts.show_items
    scoring = verdicts.show_scoring
    verdicts = verdicts.show
    projections = profiles.show_projections
    observed_profiles = profiles.show_observed
    profiles = profiles.show
    replication = replication.show
    save_tables = _save_tables
    findings = findings.show
