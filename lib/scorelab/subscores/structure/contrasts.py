"""The contrast of a split, and what else besides a skill can make it.

A contrast is the mean c within parts, less that between them. With items that correlate r and
traits that correlate ρ, it is about (1 − ρ)·r / (1 − r). So the practical size of 0.015 stands for
ρ = .9 at slopes near 1, and for a higher ρ with better items.

A skill joins all of a part's items alike, and stops at the part's edge. Each of its look-alikes
joins some pairs more than others, in a known pattern. So the conditional correlations are regressed
on those patterns, beside a free mean for every two parts, and the contrast is taken again without
what the patterns explain.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.optimize import nnls

from scorelab.errors import InputError
from scorelab.reporting import Block, Result, number, say
from scorelab.subscores.structure.residuals import Folds, membership

PRACTICAL = 0.015  # the least contrast that counts
BEYOND_NOISE, EXPLAINS = 3.0, 2.0  # standard errors: of a contrast, and of an artefact's part in it
TIME, PASSAGES, PAIR = "time limit", "passages", "item pair"
DIFFICULTY, BOOKLETS = "difficulty", "booklet position"
EXPLANATIONS = {
    TIME: "a time limit",
    PASSAGES: "adjacent items",
    PAIR: "a pair of items",
    DIFFICULTY: "the items' difficulty",
    BOOKLETS: "the booklets' blocks",
}
# How the look-alikes that rest on the items' order grow with two items' places.
ORDERS: dict[str, Callable] = {TIME: np.minimum, PASSAGES: lambda i, j: -np.log(np.abs(i - j))}
SHUFFLES, BY_CHANCE, BY_CHANCE_IF_BINARY = 500, 0.01, 0.1
SURVIVES = 1 / 3  # the share of a contrast that must be left
LONGEST_PASSAGE = 15
EVIDENT = 15  # the fall in χ² at which a look-alike enters the regression
SPARE_PAIRS = 15
RAMPS = 8
GUESSING = 0.25


class Contrast(Result):
    """The mean conditional correlation within clusters, less that between.

    `se` is NaN if the people lie in too few clusters, and `bar` is how many standard errors count
    as beyond noise. `enough_people` says whether the sample is large enough for a small value to
    count as evidence against a structure. `artefact` names what explains the value, if not skills,
    and `practical` is the least value that counts.
    """

    value: float
    se: float
    bar: float = BEYOND_NOISE
    enough_people: bool = True
    practical: float = PRACTICAL
    artefact: str = ""

    @property
    def needed(self) -> float:
        return float(np.maximum(self.practical, self.bar * self.se))

    @property
    def real(self) -> bool:
        """Beyond noise and no artefact, whatever its size."""
        return self.value >= self.bar * self.se and not self.artefact

    @property
    def confirmed(self) -> bool:
        return self.value >= self.needed and not self.artefact

    @property
    def undecided(self) -> bool:
        """It is not confirmed, but could be with more people, or more sampled clusters."""
        unsure = np.isnan(self.se) or not self.enough_people or self.value >= self.practical
        return bool(unsure and not (self.confirmed or self.artefact or np.isnan(self.value)))

    @property
    def borderline(self) -> bool:
        """Another sample, or another seed, could well fall on the other side."""
        return bool(abs(self.value - self.needed) < 0.75 * self.se) and not self.artefact

    @property
    def verdict(self) -> str:
        if np.isnan(self.value):
            return "too few separate items to tell"
        if self.undecided:
            return f"too few {'clusters' if np.isnan(self.se) else 'people'} to tell"
        if self.artefact:
            return f"explained by {EXPLANATIONS[self.artefact]}"
        return "confirmed" if self.confirmed else "real but weak" if self.real else "no structure"

    def view(self) -> Block:
        if np.isnan(self.se):
            return say(f"The contrast cannot be tested: there are {self.verdict}.")
        close = ", but borderline" if self.borderline else ""
        return say(
            f"The contrast is {number(self.value, 4)} (standard error {self.se:.4f}), where "
            f"{self.needed:.4f} is needed. Verdict: {self.verdict}{close}."
        )


def declared_contrast(folds: Folds, codes: ArrayLike) -> Contrast:
    """The contrast of a partition fixed in advance, which can use all of the people.

    `codes` gives each item's part: any labels, with −1 or NaN for none.
    """
    labels = pd.Series(np.ravel(codes))
    if len(labels) != len(folds.loading):
        raise InputError(f"Give a part for each of the {len(folds.loading)} items.")
    parts = pd.factorize(labels.mask(labels == -1))[0]
    contrast = part_contrasts(folds, parts)[-1]
    cause = artefacts(folds, parts, contrast.practical, declared=True)[-1] if contrast.real else ""
    return replace(contrast, artefact=cause)


def part_contrasts(folds: Folds, codes: np.ndarray) -> list[Contrast]:
    """Each declared part against the rest of the test, and lastly all of them, whatever the cause.

    Overall ability is mostly the longest part's, so conditioning on it takes more out of the
    contrast of unequal parts than of equal ones. The practical size falls by as much, to a half.
    """
    member = with_unplaced(codes)
    counts, same = member.T @ folds.whole[1] @ member, np.eye(member.shape[1])
    effect = np.linalg.lstsq(np.diag(counts.sum(axis=1)) + counts, np.diag(counts))[0]
    left, totals = map(within_and_between, [(same - effect - effect[:, None]) * counts, counts])
    practical = PRACTICAL * np.clip(left / np.maximum(totals, 1e-6) @ [1, -1], 0.5, 1)
    values, errors = estimate(tally(folds, codes))
    telling = (values + 2 * errors < practical) | (values >= folds.noise_bar(BEYOND_NOISE) * errors)
    return as_contrasts(folds, values, errors, telling, practical)


def as_contrasts(
    folds: Folds, values: np.ndarray, se: np.ndarray, telling: ArrayLike, practical: ArrayLike
) -> list[Contrast]:
    se = np.where(folds.data.sampling.too_few_clusters, np.nan, se)
    columns = np.broadcast_arrays(values, se, folds.noise_bar(BEYOND_NOISE), telling, practical)
    return [Contrast(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]


def tally(folds: Folds, codes: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
    """Conditional sums and their counts in the folds `rows`: 2 by folds by `within_and_between`."""
    member = with_unplaced(codes)
    parts = folds.conditional[rows], folds.counts[rows] * folds.usable
    return within_and_between(np.array([member.T @ part @ member for part in parts], dtype=float))


def with_unplaced(codes: np.ndarray) -> np.ndarray:
    """The membership matrix, with a last column for the items that are in no part."""
    return np.column_stack([membership(codes), codes < 0])


def within_and_between(blocks: np.ndarray) -> np.ndarray:
    """From sums for each two columns of `with_unplaced` to a row for each part, and one for all.

    A row holds the sum within the part, and that between it and the rest of the test.
    """
    within = np.einsum("...kk->...k", blocks)[..., :-1]
    parts = np.stack([within, blocks[..., :-1, :].sum(axis=-1) - within], axis=-1)
    inside, placed = within.sum(axis=-1), blocks[..., :-1, :-1].sum(axis=(-2, -1))
    return np.concatenate([parts, np.stack([inside, placed - inside], -1)[..., None, :]], axis=-2)


def estimate(tallies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's contrast, and its standard error from the spread over folds.

    Folds are independent, so the error allows for whatever ties one person's items, or one
    cluster's people, together. Both are NaN where there are no pairs to compare.
    """
    sums, counts = tallies
    totals = counts.sum(axis=0)
    totals = np.where(totals > 1e-6, totals, np.nan)
    means = sums.sum(axis=0) / totals
    return means @ [1, -1], standard_error((sums - counts * means) / totals @ [1, -1])


def standard_error(influence: np.ndarray) -> np.ndarray:
    """From each fold's influence on the estimates."""
    return np.sqrt(len(influence)) * influence.std(axis=0, ddof=1)


def artefacts(
    folds: Folds,
    codes: np.ndarray,
    practical: ArrayLike = PRACTICAL,
    blocks: np.ndarray | None = None,
    declared: ArrayLike = False,
) -> list[str]:
    """What explains the contrast of each part, and lastly that of all of them; "" for nothing.

    An artefact is named if the patterns take, beyond noise, two thirds of a contrast, or a third
    of it where they leave less than the `practical` size; the worse they fit, the more they must
    take. Where they explain the whole split, a third will do for each part.
    `blocks` numbers the items that share a place in the booklets, and is −1 for the others.
    A `declared` part stands together by design, so the order within one must show the pattern too.
    """
    raw = estimate(tally(folds, codes))[0]
    if np.isnan(raw).all():
        return [""] * len(raw)
    blocks = np.full(len(codes), -1) if blocks is None else blocks
    pairs = np.nonzero(np.triu(folds.whole[1] > 0))
    names, columns = zip(*_patterns(folds, codes, blocks, *pairs), strict=True)
    kinds = np.repeat(names, [column.shape[1] for column in columns])
    explained, se, doubt = _explained(folds, codes, sparse.hstack(columns), kinds, pairs)
    by_kind = pd.DataFrame(np.nan_to_num(explained)).groupby(kinds).sum()
    drop, least = explained.sum(axis=0), np.clip(practical, SURVIVES * raw, (1 - SURVIVES) * raw)
    gone = raw - drop + EXPLAINS * doubt < least
    gone |= gone[-1] & (drop > SURVIVES * raw)
    gone &= (raw > 0) & (drop > folds.noise_bar(EXPLAINS) * se)
    artefact = by_kind.idxmax().where(gone, "")
    own = np.broadcast_to(declared, len(raw) - 1)
    for kind in ORDERS:
        blamed = (artefact == kind).to_numpy()
        # The part with the largest contrast is the source, and the others merely lack it.
        source = np.argmax(np.where(blamed[:-1] & own, raw[:-1], -1))
        if blamed.any() and not (blamed[source] and _in_order(folds, codes == source, kind)):
            artefact[blamed & np.append(own, own.all())] = ""
    return artefact.tolist()


def _in_order(folds: Folds, members: np.ndarray, kind: str) -> bool:
    """Does the order of a part's items show this pattern better than nearly any other order?

    A time limit shows too where the earlier half of the items hardly go together. Right/wrong
    items can be guessed rapidly. The patterns seldom misfit them, so their order need show less.
    """
    sums, counts = (whole[np.ix_(members, members)] for whole in folds.whole)
    binary = (folds.data.top[members] == 1).all()
    stake = _share(folds) - (GUESSING if binary else 0)
    strength = _loss(folds, stake) if kind == TIME else folds.loading
    i, j = np.nonzero(np.triu(counts > 0))
    scale = (strength[members][i] * strength[members][j]).clip(1e-6)
    weight = counts[i, j] * scale**2
    surplus = sums[i, j] * scale - weight * (sums[i, j] @ scale) / max(weight.sum(), 1e-9)
    place, rng = folds.data.items["position"][members].rank().to_numpy(), np.random.default_rng(0)
    early = np.maximum(place[i], place[j]) <= len(place) / 2
    if kind == TIME and sums[i, j] @ early < 2 * PRACTICAL * (counts[i, j] @ early):
        return True
    orders = [place, *(rng.permutation(place) for _ in range(SHUFFLES))]
    fits = np.array([surplus @ ORDERS[kind](order[i], order[j]) for order in orders])
    return bool(np.mean(fits >= fits[0] - 1e-9) < (BY_CHANCE_IF_BINARY if binary else BY_CHANCE))


def _share(folds: Folds) -> np.ndarray:
    """The share of each item's points that people earn."""
    share = folds.data.moments[0] / folds.data.top
    return np.where(folds.direction > 0, share, 1 - share)


def _loss(folds: Folds, stake: np.ndarray) -> np.ndarray:
    """What giving up `stake` of each item's points costs, in the item's SDs."""
    return np.maximum(stake, 0) * folds.data.top / folds.data.moments[1]


def _patterns(
    folds: Folds, codes: np.ndarray, blocks: np.ndarray, i: np.ndarray, j: np.ndarray
) -> Iterator[tuple[str, sparse.csc_array]]:
    """Each look-alike's columns of the regression, with a row for each pair of items i and j."""
    data, share = folds.data, _share(folds)
    position = data.items["position"].to_numpy()
    inside = (codes[i] == codes[j]) & (codes[i] >= 0)

    def ramps(order: ArrayLike, stake: np.ndarray) -> sparse.csc_array:
        """People who give up somewhere along `order` lose `stake` on every item from there on."""
        rank = pd.Series(order).rank(pct=True).to_numpy(np.float32)
        reached = np.clip(RAMPS * np.minimum(rank[i], rank[j])[:, None] - np.arange(RAMPS), 0, 1)
        loss = _loss(folds, stake)
        return sparse.csc_array(reached * (loss[i] * loss[j])[:, None])

    def by_part(chosen: np.ndarray) -> sparse.csc_array:
        rows = np.flatnonzero(chosen & inside)
        values = folds.loading[i[rows]] * folds.loading[j[rows]]
        return sparse.csc_array((values, (rows, codes[i[rows]])), (len(i), codes.max() + 1))

    def top_of_part(values: np.ndarray) -> np.ndarray:
        """Each pair's rank in its part, from 0 for the highest to under 1."""
        parts = pd.Series(-values).groupby(np.where(inside, codes[i], -1))
        return ((parts.rank("min") - 1) / parts.transform("size")).to_numpy()

    yield TIME, ramps(position, share)
    yield TIME, ramps(position, share - GUESSING / data.top)
    if data.items["section"].nunique() > 1:  # each may be timed by itself
        in_section = data.items.groupby("section", dropna=False)["position"].rank(pct=True)
        yield TIME, ramps(in_section, share)[:, RAMPS // 2 :]
    yield DIFFICULTY, ramps(share, share)
    yield DIFFICULTY, ramps(-share, 1 - share)
    sums, counts = (part[i, j] for part in folds.whole)
    yield PAIR, by_part(top_of_part(sums / np.sqrt(counts)) == 0)
    if not data.no_passages:
        apart = np.abs(position[i] - position[j])
        unknown = data.items["passage"].isna().to_numpy()
        near = (top_of_part(apart) >= 1 / 4) & (apart < LONGEST_PASSAGE)
        yield PASSAGES, by_part(near & unknown[i] & unknown[j])
    if blocks.max() >= 0:
        yield BOOKLETS, by_part((blocks[i] == blocks[j]) & (blocks[i] >= 0))


def _explained(
    folds: Folds, codes: np.ndarray, patterns: sparse.sparray, kinds: np.ndarray, pairs: tuple
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What each pattern adds to each contrast; the error of their sum, and its part from misfit.

    Patterns cannot count negatively. Beside them stand a mean for each two parts, and the items'
    own effects uᵢαⱼ + αᵢuⱼ, which conditioning on ability takes out of any pattern. Real items
    fit no model exactly, and among many patterns some would follow that misfit, so it counts as
    noise beside the people's.
    """
    (i, j), u, member = pairs, folds.loading, with_unplaced(codes)
    rows, part, k = np.arange(len(i)), member.argmax(axis=1), member.shape[1]
    sums, counts = (whole[i, j].astype(float) for whole in folds.whole)
    cell = np.minimum(part[i], part[j]) * k + np.maximum(part[i], part[j])
    effects = sparse.csc_array((u[np.r_[j, i]], (np.r_[rows, rows], np.r_[i, j])), (len(i), len(u)))
    means = sparse.csc_array((u[i] * u[j], (rows, np.unique(cell, return_inverse=True)[1])))
    design = sparse.hstack([effects, means, patterns], format="csr")
    weighted = design.multiply(counts[:, None]).tocsr()
    gram = (design.T @ weighted).toarray()
    gram += np.diag(1e-7 * np.diag(gram) + 1e-6)
    first = design.shape[1] - patterns.shape[1]

    def patterns_less(count: int) -> np.ndarray:
        """The combinations of columns that give each pattern less its fit on the first `count`."""
        combinations = np.eye(len(gram))[:, first:]
        combinations[:count] = -np.linalg.solve(gram[:count, :count], gram[:count, first:])
        return combinations

    partial, moments = patterns_less(first), design.T @ sums
    information, evidence = partial.T @ gram @ partial, partial.T @ moments

    def fit(chosen: np.ndarray) -> np.ndarray:
        slopes = np.zeros(len(kinds))
        if chosen.any():
            root = np.linalg.cholesky(information[np.ix_(chosen, chosen)])
            target = np.linalg.solve(root, evidence[chosen])
            slopes[chosen] = nnls(root.T, target, maxiter=10_000)[0]
        return slopes

    # What is left when all patterns have had their say; with few pairs to spare, before they have.
    alone = np.linalg.solve(gram[:first, :first], moments[:first])
    left, spare = sums**2 @ (1 / counts) - moments[:first] @ alone, len(i) - first
    slopes = fit(np.ones(len(kinds), dtype=bool))
    if spare - np.count_nonzero(slopes) >= SPARE_PAIRS:
        left, spare = left - slopes @ evidence, spare - np.count_nonzero(slopes)
    misfit = max(left / max(spare, 1), folds.design_effect)
    evident = [kind for kind in set(kinds) if fit(kinds == kind) @ evidence > EVIDENT * misfit]
    slopes = fit(np.isin(kinds, evident))

    cells = sparse.csr_array((np.ones(len(i)), (cell, rows)), (k * k, len(i)))
    blocks = np.vstack([cells @ counts, (cells @ weighted @ patterns_less(len(u))).T])
    blocks = blocks.reshape(-1, k, k)
    tallies = within_and_between(blocks + blocks.mT)
    contrasts = tallies[1:] / np.where(tallies[0] > 1e-6, tallies[0], np.nan) @ [1, -1]

    used = slopes > 0
    effect = np.linalg.solve(information[np.ix_(used, used)], np.nan_to_num(contrasts[used]))
    observed = (sums / counts).astype(np.float32)
    surplus = folds.conditional[:, i, j] - folds.counts[:, i, j] * observed
    of_people = standard_error((design.T @ surplus.T).T @ partial[:, used] @ effect)
    leverage = np.abs((effect * contrasts[used]).sum(axis=0))
    se = np.maximum(of_people, np.sqrt(misfit * leverage))
    return slopes[:, None] * contrasts, se, np.sqrt((misfit - folds.design_effect) * leverage)
