"""Local search for a partition by moves of one unit, priced from the contingency tables."""

import numpy as np

from fibseg._base.jit import kernel
from fibseg._base.progress import report
from fibseg.ensemble.units import Units, count_term, renumber

KERNEL = "kernel"  # the objective of WPCK, beside the metrics "vi" and "mirkin"
_SPARE_CLUSTERS = 32
_CHUNK = 20_000
_FEW_UNITS, _CLOSE_SHARE = 10_000, 0.02


class LocalSearch:
    """Labels that keep the links, with their tables. With ``fixed`` no cluster comes or goes."""

    def __init__(self, units: Units, objective: str, fixed: bool) -> None:
        self.units, self.objective, self.fixed = units, objective, fixed
        self._terms = count_term(np.arange(int(units.sizes.sum()) + 1.0), objective)
        self._coefficients = units.coefficients(objective) / units.weights.sum()
        apart = units.cannot_linked
        self._cannot_linked = apart.indptr.astype(np.int64), apart.indices.astype(np.int64)
        self._their_sums = units.sum_by_partition(count_term(units.cluster_sizes, objective))
        scale = 1 if objective == KERNEL else self._coefficients.sum() * self._terms[-1]
        self._tolerance = 1e-13 * scale

    def start(self, labels: np.ndarray) -> "LocalSearch":
        units, used = self.units, labels.max() + 1
        slots = used if self.fixed else min(len(units), used + max(used // 4, _SPARE_CLUSTERS))
        self.labels = labels.astype(np.int64)
        self._members = np.bincount(labels, minlength=slots)
        self._table = np.ascontiguousarray(units.table(labels, slots).T, np.int64)
        self._margins = (units.by_partition @ self._table).astype(np.int64)
        self._sums = np.array(
            [
                units.sum_by_partition(self._terms[self._table].sum(axis=1)),
                self._terms[self._margins].sum(axis=1),
                self._their_sums,
            ]
        )
        return self

    @property
    def cost(self) -> float:
        """The weighted mean distance, or the weighted mean kernel value negated."""
        joint, ours, theirs = self._sums
        if self.objective == KERNEL:
            return float(
                -(self._coefficients * joint / np.sqrt(np.maximum(ours * theirs, 1))).sum()
            )
        return float((self._coefficients * (ours + theirs - 2 * joint)).sum())

    def sweep(
        self, order: np.ndarray, temperature: float = 0.0, draws: np.ndarray | None = None
    ) -> int:
        """Offer each unit of ``order`` every cluster, and return how many moved."""
        draws = np.zeros(len(order)) if draws is None else draws
        self.margins_of_choice, moved = np.empty(len(order)), 0
        for start in range(0, len(order), _CHUNK):
            if start:
                report("Moving objects", start / len(order))
            part = slice(start, start + _CHUNK)
            moved += _sweep(
                *(order[part], draws[part], self.margins_of_choice[part], float(temperature)),
                *(self.labels, self._members, self._table, self._margins, self._sums),
                *(
                    *self.units.rows,
                    self.units.owner,
                    *self._cannot_linked,
                    self._terms,
                    self._coefficients,
                ),
                *(self.objective == KERNEL, self.fixed, self._tolerance),
            )
        return moved

    def descend(self) -> np.ndarray:
        """Make the best move of each unit in turn, until none gains."""
        order = np.arange(len(self.units))
        while moved := self.sweep(order):
            report("Moving objects", 1 - moved / len(order))
            if len(order) > _FEW_UNITS:
                # Only units with two nearly equal choices still move, so sweep those first.
                gaps = self.margins_of_choice
                close = np.flatnonzero(gaps <= np.quantile(gaps, _CLOSE_SHARE, method="lower"))
                while self.sweep(close):
                    report("Moving objects", 1 - moved / len(order))
        return renumber(self.labels)

    def anneal(self, sweeps: int, heat: float, rng: np.random.Generator) -> np.ndarray:
        """Draw each unit's cluster by its Boltzmann weight while cooling; keep the best state."""
        settled = self.descend()
        settled_cost = self.cost
        gaps = self.margins_of_choice[np.isfinite(self.margins_of_choice)]
        hottest = heat * np.median(gaps) if len(gaps) else 0
        if hottest <= 0:
            return settled
        best, lowest, count = settled, np.inf, len(self.units)
        for done, temperature in enumerate(np.geomspace(hottest, hottest / 50, sweeps)):
            report("Annealing", done / sweeps)
            self.sweep(rng.permutation(count), temperature, rng.random(count))
            if self.cost < lowest:
                best, lowest = renumber(self.labels), self.cost
        annealed = self.start(best).descend()
        return annealed if self.cost < settled_cost - self._tolerance else settled


@kernel()
def _sweep(
    order: np.ndarray,
    draws: np.ndarray,
    gaps: np.ndarray,
    temperature: float,
    labels: np.ndarray,
    members: np.ndarray,
    table: np.ndarray,
    margins: np.ndarray,
    sums: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    counts: np.ndarray,
    owner: np.ndarray,
    cannot_starts: np.ndarray,
    cannot_linked: np.ndarray,
    terms: np.ndarray,
    coefficients: np.ndarray,
    cosine: bool,
    fixed: bool,
    tolerance: float,
) -> int:
    costs, joint = np.empty(len(members)), np.empty(len(members))
    reach, moved = len(members), 0
    for step, unit in enumerate(order):
        old, first, last = labels[unit], starts[unit], starts[unit + 1]
        gaps[step] = np.inf
        if fixed and members[old] == 1:
            continue
        entries = columns[first:last], counts[first:last]
        _add(-1, old, *entries, owner, members, table, margins, sums, terms)
        while reach > old + 1 and not members[reach - 1] and not members[reach - 2]:
            reach -= 1

        costs[:reach], joint[:reach], seen = 0.0, 0.0, 0
        for entry in range(first, last):
            row, count, m = table[columns[entry]], int(counts[entry]), owner[columns[entry]]
            seen += count
            for k in range(reach):
                joint[k] += terms[row[k] + count] - terms[row[k]]
            if entry + 1 < last and owner[columns[entry + 1]] == m:
                continue
            for k in range(reach):
                ours = terms[margins[m, k] + seen] - terms[margins[m, k]]
                if cosine:
                    norm = np.sqrt((sums[1, m] + ours) * sums[2, m])
                    costs[k] -= coefficients[m] * (sums[0, m] + joint[k]) / norm
                else:
                    costs[k] += coefficients[m] * (ours - 2 * joint[k])
                joint[k] = 0.0
            seen = 0
        for entry in range(cannot_starts[unit], cannot_starts[unit + 1]):
            costs[labels[cannot_linked[entry]]] = np.inf

        new, gaps[step] = _choose(costs[:reach], members, old, temperature, draws[step], tolerance)
        _add(1, new, *entries, owner, members, table, margins, sums, terms)
        labels[unit] = new
        moved += new != old
        reach = max(reach, min(new + 2, len(members)))
    return moved


@kernel()
def _add(
    sign: int,
    cluster: int,
    columns: np.ndarray,
    counts: np.ndarray,
    owner: np.ndarray,
    members: np.ndarray,
    table: np.ndarray,
    margins: np.ndarray,
    sums: np.ndarray,
    terms: np.ndarray,
) -> None:
    members[cluster] += sign
    for entry, column in enumerate(columns):
        m, change = owner[column], sign * int(counts[entry])
        sums[0, m] += terms[table[column, cluster] + change] - terms[table[column, cluster]]
        sums[1, m] += terms[margins[m, cluster] + change] - terms[margins[m, cluster]]
        table[column, cluster] += change
        margins[m, cluster] += change


@kernel()
def _choose(
    costs: np.ndarray,
    members: np.ndarray,
    old: int,
    temperature: float,
    draws: float,
    tolerance: float,
) -> tuple[int, float]:
    """Return the cluster to go to, and how much dearer the second best is than the best."""
    best, lowest, second, has_empty = old, np.inf, np.inf, members[old] == 0
    for k in range(len(costs)):
        if not members[k] and k != old:  # empty clusters are all alike, so try just one
            if has_empty:
                costs[k] = np.inf
            has_empty = True
        if costs[k] < lowest:
            best, lowest, second = k, costs[k], lowest
        elif costs[k] < second:
            second = costs[k]
    if temperature <= 0:
        return (best if lowest < costs[old] - tolerance else old), second - lowest
    total = 0.0
    for k in range(len(costs)):
        total += np.exp((lowest - costs[k]) / temperature)
        costs[k] = total
    for k in range(len(costs)):
        if costs[k] > draws * total:
            return k, second - lowest
    return best, second - lowest
