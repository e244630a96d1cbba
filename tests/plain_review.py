"""A plain model of a review, which shares no code with the product.

It keeps the steps that were saved. To know anything, it plays those that are not undone from the
start, on dictionaries, and a change of class rewrites every name in them there and then.
"""

from dataclasses import dataclass, field

UNSURE, DROPPED = "<unsure>", "<dropped>"


@dataclass(eq=False)
class Step:
    """`decides` and `places` map individuals to a label and a group. `change` is (old, new)."""

    decides: dict = field(default_factory=dict)
    label: str | None = None
    assumes: tuple = ()
    refuses: tuple = ()
    places: dict = field(default_factory=dict)
    change: tuple | None = None
    merges: bool = False
    undone: bool = False

    @property
    def names(self):
        return {self.label, *self.decides.values()} - {None, UNSURE}


class State:
    def __init__(self, classes, came, steps):
        self.decided, self.came, self.assumed, self.places = {}, dict(came), {}, {}
        self.refused, self.said = set(), set()
        self.model = {name: name for name in classes}
        for step in steps:
            self.decided |= step.decides
            self.places |= step.places
            self.said |= step.names
            self.assumed |= dict.fromkeys(step.assumes, step.label)
            self.refused |= {(each, step.label) for each in step.refuses}
            self.assumed = {n: x for n, x in self.assumed.items() if (n, x) not in self.refused}
            if step.change:
                self.change(*step.change, step.merges)

    def change(self, old, new, merges):
        def today(name):
            return (new or DROPPED) if name == old else name

        if not new:
            self.assumed = {n: name for n, name in self.assumed.items() if self.seen(n) != old}
        for labels in (self.decided, self.came, self.assumed, self.model):
            labels.update({key: today(name) for key, name in labels.items()})
        self.assumed = {n: name for n, name in self.assumed.items() if name != DROPPED}
        self.said = set(map(today, self.said))
        lapsed = {old, new} if merges or not new else ()
        self.refused = {(n, today(name)) for n, name in self.refused if name not in lapsed}

    def seen(self, individual):
        """What a person said of it: a label, UNSURE, DROPPED or None."""
        return self.decided.get(individual) or self.came.get(individual)

    def label(self, individual):
        if (seen := self.seen(individual)) in (None, DROPPED):
            return self.assumed.get(individual)
        return None if seen == UNSURE else seen

    @property
    def of_groups(self):
        """The labels that are a group's."""
        return {n: x for n, x in self.assumed.items() if self.seen(n) in (None, DROPPED)}

    @property
    def classes(self):
        used = map(self.label, [*self.decided, *self.assumed])
        return {*self.model.values(), *self.came.values(), *used} - {None, DROPPED}


class Review:
    def __init__(self, classes, came):
        self.classes, self.came, self.steps = classes, came, []
        # How often each individual has been decided on, or had a decision undone.
        self.touches = {}

    @property
    def standing(self):
        return [step for step in self.steps if not step.undone]

    @property
    def state(self):
        return State(self.classes, self.came, self.standing)

    @property
    def changes(self):
        return {step for step in self.standing if step.change}

    def is_outdated(self, names, changes_seen):
        gone = {step.change[0] for step in self.changes - changes_seen}
        gone |= {step.change[1] for step in changes_seen - self.changes}
        return bool(gone & set(names) - {None})

    def save(self, step):
        if step.change:
            step.merges = step.change[1] in self.state.classes | self.state.said
        self.steps.append(step)
        self._touch(step)

    def may_undo(self, step):
        later = self.standing[self.standing.index(step) + 1 :]
        if not step.change:
            return not any(step.decides.keys() & each.decides.keys() for each in later)
        names = set(step.change) - {None}
        if any(names & set(each.change or ()) for each in later):
            return False
        renames = step.change[1] and not step.merges
        return not (renames and any(names & each.names for each in later))

    def undo(self, step):
        step.undone = True
        self._touch(step)

    def _touch(self, step):
        for each in step.decides:
            self.touches[each] = self.touches.get(each, 0) + 1
