"""How often the test against shuffled data reports subgroups, where there are some and none."""

import numpy as np

from benchmarks._common import print_table
from fibseg import ensemble

SUBJECTS, MEASURES, TABLES = 60, 6, 20
GROUP = (np.arange(SUBJECTS) % 2)[:, None]
SHAPES = {
    "One cloud, independent measures": lambda noise: noise,
    "One cloud, correlated measures": lambda noise: noise + 2 * noise[:, :1],
    "One cloud, correlated and skewed": lambda noise: np.exp(noise + noise[:, :1]),
    "Two groups, 2 SD apart in every measure": lambda noise: noise + 2 * GROUP,
    "Two groups, 1 SD apart in every measure": lambda noise: noise + GROUP,
}


def main() -> None:
    rng, rows = np.random.default_rng(0), []
    for name, shape in SHAPES.items():
        tables = (shape(rng.normal(size=(SUBJECTS, MEASURES))) for _ in range(TABLES))
        rows.append([name, sum(ensemble.structure_p_value(X, 2) <= 0.05 for X in tables)])
    print_table(["Data", f"Tables of {TABLES} with p ≤ 0.05"], rows)


if __name__ == "__main__":
    main()
