"""Random sequences of all actions, with saving and loading, against the rules of a case."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from fibseg import InputError, Region, Segmentation, Sphere, Volume
from fibseg._base.errors import silenced
from tests.scans import rigid
from tests.tracts.shapes import tangle

FIBERS = 60
GRID = np.diag([8.0, 8, 8, 1]) - 60 * np.eye(4, k=3)
fiber, label = st.integers(0, FIBERS - 1), st.integers(0, 3)
name = st.sampled_from(["CST", "AF", "IFOF", "Faisceau arqué"])
chosen = st.lists(fiber, min_size=1, max_size=12)


def picture(case):
    bundles = [(b.id, b.name, b.color, b.locked, b.fibers.tolist()) for b in case.bundles]
    shapes = [getattr(r.shape, "affine", np.zeros(1)).round(6).tolist() for r in case.regions]
    moves = {role: one.matrix.tolist() for role, one in case.alignments.items()}
    return (
        case.labels.tolist(),
        bundles,
        list(case.links),
        case.settings,
        shapes,
        moves,
        case.margin,
    )


def tracts(case):
    return {t.id: (t.name, t.locked, set(t.fibers.tolist())) for t in case.tracts}


class AnyActions(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.case = Segmentation(tangle(FIBERS), min_size=2)
        self.case.add_image(Volume(np.ones((20, 20, 20), "f4"), GRID), role="t1")
        self.pictures = [picture(self.case)]

    def teardown(self):
        for expected in self.pictures[len(self.case.history) :: -1]:
            assert picture(self.case) == expected
            self.case.undo()
        shutil.rmtree(self.folder)

    def act(self, action, *, on=(), taking=(), unlocks=False):
        """``on`` are fibers of the tracts that the action is about, ``taking`` those it names."""
        case, before = self.case, tracts(self.case)
        start, steps = picture(case), len(case.history)
        try:
            with silenced():
                action(case)
        except InputError:
            assert picture(case) == start
            return
        assert len(case.history) - steps in (0, 1)
        if len(case.history) == steps:
            assert picture(case) == start
            return
        after = tracts(case)
        for id_, (title, locked, fibers) in before.items():
            if fibers.isdisjoint(on) or (locked and not unlocks):
                left = fibers if locked else fibers - set(taking)
                assert after.get(id_, (title, locked, set())) == (title, locked, left)
        self.pictures[steps + 1 :] = [picture(case)]

    def of(self, *labels):
        return [self.case.bundles[n].fibers[0] for n in labels if n < len(self.case.bundles)]

    @rule(kind=st.sampled_from(["must", "cannot"]), a=fiber, b=fiber)
    def link(self, kind, a, b):
        self.act(lambda case: case.add_links([(kind, a, b)]), on=[a, b])

    @rule(kind=st.sampled_from(["must", "cannot"]), n=label, b=fiber)
    def link_to_a_bundle(self, kind, n, b):
        for a in self.of(n):
            self.link(kind, int(a), b)

    @rule(n=st.integers(0, 5))
    def remove_link(self, n):
        for _, a, b in list(self.case.links)[n : n + 1]:
            owners = [
                t.fibers[0]
                for t in self.case.tracts
                if t.id == self.case._state.decisions.links[n].tract
            ]
            self.act(lambda case, a=a, b=b: case.remove_link(a, b), on=owners)

    @rule(
        setting=st.one_of(
            st.tuples(st.just("threshold"), st.floats(0.1, 40)),
            st.tuples(st.just("min_size"), st.integers(0, 15)),
            st.tuples(st.just("method"), st.sampled_from(["single", "average", "ensemble"])),
            st.tuples(st.just("distance"), st.sampled_from(["min", "mean", "max"])),
            st.tuples(st.just("margin"), st.integers(0, 9)),
        )
    )
    def set(self, setting):
        self.act(lambda case: setattr(case, *setting))

    @rule(n=label, title=name | st.just(""))
    def rename(self, n, title):
        self.keeping_the_groups(lambda case: case.rename(n, title), n, loosens=not title)

    @rule(n=label, action=st.sampled_from(["lock", "unlock"]))
    def lock_or_unlock(self, n, action):
        self.keeping_the_groups(
            lambda case: getattr(case, action)(n), n, loosens=action == "unlock"
        )

    @rule(n=label)
    def recolor(self, n):
        self.keeping_the_groups(lambda case: case.recolor(n, "#123456"), n, loosens=False)

    def keeping_the_groups(self, action, n, loosens):
        before, was_named = self.case.labels, [b.name for b in self.case.bundles[n : n + 1]]
        self.act(action, on=self.of(n), unlocks=True)
        after = self.case.labels
        if loosens and not np.array_equal(before, after):  # too small, now that it is loose again
            assert (after[before == n] == -1).all() and np.count_nonzero(
                before == n
            ) < self.case.min_size
        else:
            assert np.array_equal(before, after), was_named

    @rule(a=label, b=label)
    def merge(self, a, b):
        self.act(lambda case: case.merge(a, b, drop_links=True), on=self.of(a, b), unlocks=True)

    @rule(n=label, action=st.sampled_from(["split", "dissolve"]))
    def divide(self, n, action):
        self.act(lambda case: getattr(case, action)(n), on=self.of(n))

    @rule(a=fiber, title=name)
    def start_tract(self, a, title):
        self.act(lambda case: case.start_tract(a, name=title))

    @rule(fibers=chosen, title=name, lock=st.booleans())
    def make_bundle(self, fibers, title, lock):
        self.act(
            lambda c: c.make_bundle(fibers, name=title, drop_links=True, lock=lock), taking=fibers
        )

    @rule(fibers=chosen, n=label)
    def add_to_bundle(self, fibers, n):
        on = self.of(n)
        self.act(
            lambda c: c.add_to_bundle(fibers, n, drop_links=True),
            on=on,
            taking=fibers,
            unlocks=True,
        )

    @rule(fibers=chosen, n=label, lock=st.booleans())
    def remove_from_bundle(self, fibers, n, lock):
        self.act(
            lambda case: case.remove_from_bundle(fibers, n, drop_links=True, lock=lock),
            on=self.of(n),
            unlocks=lock,
        )

    @rule(fibers=chosen)
    def discard(self, fibers):
        self.act(lambda case: case.discard(fibers[:3], drop_links=True), taking=fibers[:3])

    @rule(n=label, axis=st.integers(0, 2))
    def cut(self, n, axis):
        for member in self.of(n):
            plane = self.case.fibers[member].mean(axis=0), np.eye(3)[axis]
            self.act(lambda case, plane=plane: case.cut(n, plane=plane), on=[member])

    @rule(seed=st.integers(1, 9))
    def add_fibers(self, seed):
        self.act(lambda case: case.add_fibers(tangle(3, seed)))

    @rule(x=st.integers(0, 9))
    def place_things(self, x):
        mask = Volume(np.indices((20, 20, 20))[0] == x, GRID)
        actions = [
            lambda case: case.align("t1", matrix=rigid([x, 0, 0], [0, x, 0])),
            lambda case: case.add_lesion(mask, aligned=True),
            lambda case: setattr(
                case, "regions", [*case.regions[1:], Region(Sphere((x, 0, 0), 2))]
            ),
        ]
        self.act(actions[x % 3])

    @rule(back=st.integers(1, 4), forth=st.integers(0, 4))
    def undo_and_redo(self, back, forth):
        for move in [self.case.undo] * back + [self.case.redo] * forth:
            move()

    @rule()
    def save_and_load(self):
        self.case.save(self.folder / "case.fibseg")
        self.case = Segmentation.load(self.folder / "case.fibseg")

    @invariant()
    def it_is_what_it_was_at_this_step(self):
        assert picture(self.case) == self.pictures[len(self.case.history)]

    @invariant()
    def no_link_is_violated(self):
        labels = self.case.labels
        for kind, a, b in self.case.links:
            together = labels[a] == labels[b]
            assert together if kind == "must" else not together or labels[a] == -1

    @invariant()
    def each_tract_is_one_bundle_with_a_name_of_its_own(self):
        held = {b.id: b.fibers.tolist() for b in self.case.bundles if b.tract}
        assert held == {tract.id: tract.fibers.tolist() for tract in self.case.tracts}
        names = [bundle.name for bundle in self.case.bundles if bundle.name]
        assert len(set(names)) == len(names)


TestAnyActions = pytest.mark.filterwarnings("ignore::fibseg.FibsegWarning")(AnyActions.TestCase)
TestAnyActions.settings = settings(max_examples=40, stateful_step_count=40)
