"""How often the test against shuffled data reports subgroups, where there are some and none."""

import numpy as np

from benchmarks._common import print_table
from fibseg import ensemble

SUBJECTS, MEASURES, TABLES = 60, (6, 60), 20
GROUP = (np.arange(SUBJECTS) % 2)[:, None]
SHAPES = {
    "One cloud, independent measures": lambda noise: noise,
    "One cloud, correlated measures": lambda noise: noise + 2 * noise[:, :1],
    "One cloud, correlated and skewed": lambda noise: np.exp(noise + noise[:, :1]),
    "One cloud, correlated yes-or-no answers": lambda noise: noise + noise[:, :1] > 0,
    "Two groups, 2 SD apart in every measure": lambda noise: noise + 2 * GROUP,
    "Two groups, 1 SD apart in every measure": lambda noise: noise + GROUP,
}


def main() -> None:
    rng = np.random.default_rng(0)

    def passed(shape, measures: int) -> int:
        tables = (shape(rng.normal(size=(SUBJECTS, measures))) for _ in range(TABLES))
        return sum(ensemble.structure_p_value(X, 2) <= 0.05 for X in tables)

    print_table(
        [f"Tables of {TABLES} with p ≤ 0.05", *(f"{count} measures" for count in MEASURES)],
        [[name, *(passed(shape, count) for count in MEASURES)] for name, shape in SHAPES.items()],
    )


if __name__ == "__main__":
    main()
