"""Two tabs, each with a stale view, take steps in any order. The page, the exports, the counts and
the training labels must agree with `plain_review`, which also says which steps are to be refused.
"""

import os
import shutil
import tempfile
from collections import Counter
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from plain_review import DROPPED, UNSURE, Review, Step
from review_data import CLASSES, make_results
from starlette.testclient import TestClient

import taxasieve
from taxasieve.embeddings.grouping import Grouping
from taxasieve.embeddings.store import embeddings_of
from taxasieve.reviewing.server.app import make_app
from taxasieve.reviewing.session import Session
from taxasieve.store.images import encode_png
from taxasieve.store.individuals import individuals
from taxasieve.store.results import ResultsManifest, open_results
from taxasieve.training.data.labelled import load_labelled
from taxasieve.training.recipes import resolve

# Each part has five images. The last two are added later, and one adds an image to a specimen.
PARTS = ["a", "b", "c", "d"]
SPECIMEN = ["a/3.png", "a/4.png", "c/4.png"]
CAME = {"a/0.png": "Baetis", "a/1.png": "Novum", "b/0.png": "Elmis", "c/0.png": "Novum"}
SAMPLE = {"a": "a", "b": "b", "c": "a", "d": "d"}

TABS = st.sampled_from([0, 0, 1])
NAMES = st.sampled_from([*CLASSES, "Novum", "X"])
PICKS = st.lists(st.integers(0, 7), min_size=1, max_size=3)
FATES = st.sampled_from(["answered"] * 5 + ["answer lost", "sent twice", "never arrives"])


def individual(name):
    return SPECIMEN[0] if name in SPECIMEN else name


def picked(items, picks):
    return list({item["id"]: item for item in (items[n % len(items)] for n in picks)}.values())


def make_template(root):
    def edit(rows):
        part = rows["sample"][0]
        for name in rows["id"]:
            (path := root / "images" / name).parent.mkdir(parents=True, exist_ok=True)
            rng = np.random.default_rng(list(name.encode()))
            path.write_bytes(encode_png(rng.integers(0, rng.integers(9, 255), (24, 24), np.uint8)))
        label = pl.col("id").replace_strict(CAME, default=None)
        return rows.with_columns(
            path=pl.lit(f"{root / 'images'}/") + pl.col("id"),
            sample=pl.lit(SAMPLE[part]),
            specimen=pl.when(pl.col("id").is_in(SPECIMEN)).then(pl.lit("x")),
            label=label,
            status=pl.when(label.is_not_null()).then(pl.lit("validated")),
        )

    results, _ = make_results(root / "results", PARTS, size=5, edit=edit)
    results.manifest.model_copy(update={"parts": results.manifest.parts[:2]}).save(results.folder)
    Grouping(results.folder, embeddings_of(open_results(results.folder), 1), 3)
    return root


class Tab:
    def __init__(self, folder, stack):
        session = Session(open_results(folder))
        stack.enter_context(closing(session.index))
        self.client = stack.enter_context(TestClient(make_app(session, "Ann")))
        self.prepare()

    def post(self, name, **body):
        return self.client.post(f"/api/{name}", json=body)

    def __call__(self, name, **body):
        response = self.post(name, **body)
        assert response.status_code == 200, response.text
        return response.json()

    def prepare(self):
        while not self("prepare")["ready"]:
            pass


class View:
    """What a tab has on its screen, and what the model knew when that was fetched."""

    def __init__(self, review, found, group=None, label=None):
        self.items, self.revision = found["items"], found["class_revision"]
        self.group, self.size, self.label = group, found.get("size"), label
        self.touches, self.changes = dict(review.touches), review.changes


class TwoTabs(RuleBasedStateMachine):
    template: Path

    def __init__(self):
        super().__init__()
        self.stack, self.names, self.tabs = ExitStack(), map(str, count()), []

    @initialize(is_run=st.booleans(), one_server=st.booleans())
    def begin(self, is_run, one_server):
        self.root = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.folder = Path(shutil.copytree(self.template / "results", self.root / "results"))
        self.is_run, self.parts, self.kept = is_run, 2, {}
        self.restarted = self.compared = 0
        if is_run:
            (self.root / "config.toml").touch()
        first = Tab(self.folder, self.stack)
        self.tabs = [first, first if one_server else Tab(self.folder, self.stack)]
        self.review, self.undoable, self.slots = Review(CLASSES, {}), ([], []), []
        self.note_images()
        self.views = [View(self.review, tab("page", queue="all")) for tab in self.tabs]

    def teardown(self):
        with self.stack:
            if self.tabs:
                self.outputs_agree()

    def note_images(self):
        self.ids = [f"{part}/{n}.png" for part in PARTS[: self.parts] for n in range(5)]
        self.individuals = sorted(set(map(individual, self.ids)))
        self.review.came = {name: CAME[name] for name in self.ids if name in CAME}
        # What k-means and the classifier say is taken as given.
        members = embeddings_of(results := open_results(self.folder), 1).members
        with np.load(self.folder / "embeddings" / "groups.npz") as saved:
            formed = saved["groups"].tolist()
        self.formed = {
            individual(n): formed[number] for n, number in members["id", "number"].rows()
        }
        answers = pl.concat(table["ids", "prediction"] for table in individuals(results))
        self.predicted = dict(answers.explode("ids").rows())

    # What the model expects

    def groups(self):
        """The unnamed members of each group."""
        state, groups = self.review.state, {}
        for each, group in (self.formed | self.kept | state.places).items():
            seen = state.decided.get(each) if self.is_run else state.seen(each)
            if seen in (None, DROPPED) and each not in state.assumed:
                groups.setdefault(group, set()).add(each)
        return groups

    def keep(self, *groups):
        """A group that a person has worked on stays together when images are added."""
        places = self.review.state.places
        self.kept |= {
            each: group
            for each, group in (self.formed | self.kept).items()
            if group in groups and each not in places
        }

    def send(self, tab, fate, call, step, refused=False, names=(), **body):
        """Return the answer, if the step was saved."""
        view, name = self.views[tab], next(self.names)
        body |= {"step": name, "who": f"Tab {tab}", "class_revision": view.revision}
        if fate == "never arrives":
            assert not self.tabs[tab]("undo_step", step=name, who="Ann")["undone"]
            assert self.tabs[tab].post(call, **body).status_code == 409
            return None
        refused |= self.review.is_outdated({*step.names, *names}, view.changes)
        refused |= any(view.touches.get(n) != self.review.touches.get(n) for n in step.decides)
        response = self.tabs[tab].post(call, **body)
        assert response.status_code == (409 if refused else 200), response.text
        if refused:
            self.look_at_everything(tab)
            return None
        self.review.save(step)
        self.undoable[tab].append((name, step))
        answer = response.json()
        if fate == "sent twice":
            assert self.tabs[tab](call, **body) == answer
        if fate != "answer lost":
            for item in view.items:
                if item["id"] in step.decides:
                    item["state"] = answer["states"][item["id"]]
                    view.touches[item["id"]] = self.review.touches[item["id"]]
        return answer

    def decide(self, tab, fate, labels):
        seen = {}
        for item, label in labels:
            seen.setdefault(label, {})[item["id"]] = item["state"]["revision"]
        step = Step({item["id"]: label or UNSURE for item, label in labels})
        self.send(tab, fate, "decide_all", step, labels=list(seen.items()))

    # Looking

    def look_at_everything(self, tab, decided=True):
        found = self.tabs[tab]("page", queue="all", decided=decided)
        self.views[tab] = View(self.review, found)

    def open_group(self, tab, pick):
        if groups := sorted(self.groups().keys() - {-1}):
            group = groups[pick % len(groups)]
            self.views[tab] = View(self.review, self.tabs[tab]("group", group=group), group)
        return self.views[tab]

    def group_view(self, tab, pick):
        """The group that is on the screen, however stale, or else another."""
        stays = self.views[tab].group and pick < 2
        return self.views[tab] if stays else self.open_group(tab, pick)

    # Steps

    @rule(tab=TABS, fate=FATES, picks=PICKS, label=st.one_of(NAMES, NAMES, st.none()))
    def give_a_label(self, tab, fate, picks, label):
        if items := self.views[tab].items:
            self.decide(tab, fate, [(item, label) for item in picked(items, picks)])

    @rule(tab=TABS, fate=FATES, picks=PICKS, fresh=st.sampled_from([0, 0, 1]))
    def confirm(self, tab, fate, picks, fresh):
        if fresh:
            self.look_at_everything(tab, decided=False)
        if items := [item for item in self.views[tab].items if item["taxon"]]:
            self.decide(tab, fate, [(item, item["taxon"]) for item in picked(items, picks)])

    @rule(tab=TABS, fate=FATES, pick=st.integers(0, 5), label=NAMES, looked=st.integers(0, 1))
    def name_a_group(self, tab, fate, pick, label, looked):
        if (view := self.group_view(tab, pick)).group:
            members = self.groups().get(view.group, set())
            seen = {item["id"]: item["state"]["revision"] for item in view.items[:looked]}
            step = Step(dict.fromkeys(seen, label), label, tuple(members - seen.keys()))
            refused = not 0 < len(members) <= view.size or not seen.keys() <= members
            body = {"group": view.group, "label": label, "seen": seen or None, "size": view.size}
            self.send(tab, fate, "name_group", step, refused, **body)

    @rule(tab=TABS, fate=FATES, pick=st.integers(0, 5), picks=PICKS, inwards=st.booleans())
    def throw_out_or_grow(self, tab, fate, pick, picks, inwards):
        if (view := self.group_view(tab, pick)).group:
            outside = [{"id": name} for name in self.individuals]
            ids = [item["id"] for item in picked(outside if inwards else view.items, picks)]
            group = view.group if inwards else None
            now = self.formed | self.kept | self.review.state.places
            self.keep(group, *(now[name] for name in ids))
            refused = inwards and group not in self.groups()
            step = Step(places=dict.fromkeys(ids, group or -1))
            self.send(tab, fate, "move_members", step, refused, ids=ids, group=group)

    @rule(tab=TABS, fate=FATES, pick=st.integers(0, 5), everything=st.sampled_from([0, 0, 0, 1]))
    def split_or_regroup(self, tab, fate, pick, everything):
        group, before, step = self.group_view(tab, pick).group, self.groups(), Step()
        if everything:
            members, answer = set().union(*before.values()), self.send(tab, fate, "regroup", step)
        elif group:
            self.keep(group)
            members = before.get(group)
            answer = self.send(tab, fate, "split_group", step, not members, group=group)
        if (everything or group) and answer:
            new = {
                n: own for n, own in self.groups_shown(self.tabs[tab]).items() if n not in before
            }
            assert set().union(*new.values()) == members
            step.places = {each: number for number, own in new.items() for each in own}

    @rule(tab=TABS, label=NAMES, pick=st.integers(0, 20))
    def search(self, tab, label, pick):
        state, example = self.review.state, self.individuals[pick % len(self.individuals)]
        response = self.tabs[tab].post("like", ids=[example], label=label)
        if response.status_code == 400:
            assert not any(state.seen(each) == label for each in self.individuals)
            assert state.seen(example) or (example, label) in state.refused
            return
        self.views[tab] = View(self.review, response.json(), label=label)
        offered = {item["id"] for item in self.views[tab].items}
        open_ = {n for n in self.individuals if (n, label) not in state.refused}
        assert {n for n in open_ if state.seen(n) in (None, DROPPED)} <= offered
        assert offered <= {n for n in open_ if state.seen(n) not in (label, UNSURE)}
        if label not in state.classes:
            assert offered == {n for n in open_ if state.seen(n) != UNSURE}

    @rule(tab=TABS, fate=FATES, picks=PICKS, label=NAMES, of_a_group=st.booleans())
    def say_no(self, tab, fate, picks, label, of_a_group):
        state, items = self.review.state, self.views[tab].items
        if of_a_group and state.assumed:
            items = [{"id": name} for name in sorted(state.assumed)]
            label = state.assumed[picked(items, picks)[0]["id"]]
        if items:
            ids = [item["id"] for item in picked(items, picks)]
            refused = any(state.seen(name) == label for name in ids)
            step = Step(label=label, refuses=tuple(ids))
            self.send(tab, fate, "reject", step, refused, ids=ids, label=label)

    @rule(tab=TABS, fate=FATES, old=NAMES, new=st.one_of(NAMES, st.none()), fresh=st.booleans())
    def change_a_class(self, tab, fate, old, new, fresh):
        if fresh:
            self.look_at_everything(tab)
            old = min(self.review.state.classes, key=lambda name: (name < old, name), default=old)
        if old != new:
            refused = old not in self.review.state.classes
            step, body = Step(change=(old, new)), {"old": old, "new": new}
            self.send(tab, fate, "change_class", step, refused, (old, new), **body)

    @precondition(lambda self: any(self.undoable))
    @rule(tab=TABS, twice=st.booleans())
    def undo(self, tab, twice):
        name, step = (self.undoable[tab] or self.undoable[1 - tab]).pop()
        allowed = self.review.may_undo(step)
        for _ in range(1 + twice):
            response = self.tabs[tab].post("undo_step", step=name, who="Ann")
            assert response.status_code == (200 if allowed else 409), response.text
        if allowed:
            self.review.undo(step)

    @precondition(lambda self: self.parts < min(len(PARTS), len(self.review.steps)))
    @rule()
    def add_images(self):
        manifest, self.parts = ResultsManifest.load(self.folder), self.parts + 1
        manifest.parts.append(f"{self.parts - 1}.parquet")
        manifest.save(self.folder)
        for tab in self.tabs:
            tab("start")
            tab.prepare()
        self.note_images()

    @precondition(lambda self: len(self.review.steps) > self.restarted + 5)
    @rule(tab=TABS)
    def restart_a_server(self, tab):
        self.restarted = len(self.review.steps)
        self.tabs[tab] = Tab(self.folder, self.stack)

    # What must agree

    def groups_shown(self, tab):
        numbers = [card["group"] for card in tab("groups")["cards"]]
        return {n: {item["id"] for item in tab("group", group=n)["items"]} for n in numbers}

    @invariant()
    def the_page_agrees(self):
        # The servers take turns, so that each also has to catch up on several steps at once.
        state, tab = self.review.state, self.tabs[len(self.review.steps) % 2]
        items = {item["id"]: item for item in tab("page", queue="all", decided=True)["items"]}
        assert {n: item["state"]["named"] for n, item in items.items()} == {
            n: state.label(n) for n in self.individuals
        }
        for name, item in items.items():
            assert item["state"]["decided"] == (state.decided.get(name) not in (None, DROPPED))
            counted = state.seen(name) if state.seen(name) != UNSURE else None
            assert (item["taxon"] or DROPPED) == (counted or state.model[self.predicted[name]])

        overview = tab("overview")
        left = {queue["name"]: queue["left"] for queue in overview["queues"]}
        seen = Counter(map(state.seen, self.individuals))
        dropped = sum(state.seen(n) == DROPPED and not state.label(n) for n in self.individuals)
        assert (left["unsure"], left.get("dropped", 0)) == (seen[UNSURE], dropped)
        waiting = [n for n in items if n not in state.decided and state.seen(n) != DROPPED]
        assert left["all"] == len(waiting)
        assumed = Counter(state.of_groups.values())
        sizes = {row["label"]: (row["seen"], row["assumed"]) for row in tab("classes")["classes"]}
        assert sizes == {name: (seen[name], assumed[name]) for name in state.classes}

        # A key that was taken from one of the model's classes at the start still stands for it.
        self.slots = self.slots or [(c["key"], c["name"]) for c in overview["classes"]]
        for key, name in self.slots:
            assert name not in CLASSES or (overview["keys"][key] or DROPPED) == state.model[name]
        assert all(overview["keys"][c["key"]] == c["name"] for c in overview["classes"])
        assert self.groups_shown(tab) == {n: own for n, own in self.groups().items() if n != -1}

    def exported(self, format, **choice):
        path = self.root / ("ecotaxa_x.tsv" if format == "ecotaxa" else f"export-{format}")
        try:
            return taxasieve.export(self.folder, path, format=format, overwrite=True, **choice)
        except taxasieve.TaxasieveError as error:
            assert "no labels to export" in str(error) or "No image fits" in str(error)
            return pl.DataFrame(schema=["id", "label", "category", "status"])

    @precondition(lambda self: len(self.review.steps) > self.compared + 7)
    @rule()
    def outputs_agree(self):
        state, self.compared = self.review.state, len(self.review.steps)
        seen = {n: said for n in self.ids if (said := state.seen(individual(n)))}
        reviewed = {n: x for n, x in seen.items() if individual(n) in state.decided or x != CAME[n]}
        labelled = {n: x for n, x in reviewed.items() if x not in (UNSURE, DROPPED)}
        assumed = {n: x for n in self.ids if (x := state.of_groups.get(individual(n)))}
        table = self.exported("table")["id", "label", "status"].rows()
        assert {n: label or f"<{status}>" for n, label, status in table} == reviewed
        assert dict(self.exported("ecotaxa")["id", "category"].rows()) == labelled
        assert dict(self.exported("folders")["id", "label"].rows()) == labelled
        assert dict(self.exported("groups")["id", "label"].rows()) == assumed
        best = {n: seen.get(n) or state.model[self.predicted[n]] for n in self.ids}
        assert dict(self.exported("folders", labels="best")["id", "label"].rows()) == {
            n: x for n, x in best.items() if x not in (UNSURE, DROPPED)
        }
        self.counts_agree(state)
        self.training_agrees(
            assumed | {n: x for n, x in seen.items() if x not in (UNSURE, DROPPED)}
        )

    def counts_agree(self, state):
        seen = state.decided if self.is_run else state.came | state.decided
        wanted = Counter((SAMPLE[n[0]], x) for n, x in seen.items() if x not in (UNSURE, DROPPED))
        try:
            counts = taxasieve.Results.open(self.folder).counts(method="raw")
        except taxasieve.TaxasieveError as error:
            assert "Every class was dropped" in str(error) and not wanted
            return
        counts = counts.filter(pl.col("label") != "(unfamiliar)")
        counts = counts if "validated" in counts else counts.with_columns(validated=0)
        assert (
            +Counter({(s, x): n for s, x, n in counts["sample", "label", "validated"].rows()})
            == wanted
        )
        # A model's class that was dropped is back once a person gives its name to an image.
        back = set(state.decided.values()) - set(state.model.values())
        today = {
            old: old if new == DROPPED and old in back else new for old, new in state.model.items()
        }
        for name in self.individuals:
            if seen.get(name, UNSURE) == UNSURE and today[self.predicted[name]] != DROPPED:
                wanted[SAMPLE[name[0]], today[self.predicted[name]]] += 1
        assert (
            +Counter({(s, x): n for s, x, n in counts["sample", "label", "estimate"].rows()})
            == wanted
        )

    def training_agrees(self, wanted):
        options = {"data": self.folder, "find_specimens": False}
        if self.is_run:
            rows = [(str(self.template / "images" / n), CAME[n]) for n in self.review.came]
            pl.DataFrame(rows, ["image", "label"], orient="row").write_csv(self.root / "data.csv")
            options |= {"data": self.root / "data.csv", "reviews": [self.folder]}
        try:
            items = load_labelled(resolve(None, options), 1).items
        except taxasieve.TaxasieveError as error:
            untouched = "Nothing has been labelled" in str(error) and wanted == self.review.came
            assert untouched or len(set(wanted.values())) < 2, error
            return
        found = [("/".join(Path(path).parts[-2:]), x) for path, x in items["path", "label"].rows()]
        assert sorted(found) == sorted(wanted.items())


@pytest.fixture(scope="module", autouse=True)
def template(tmp_path_factory):
    TwoTabs.template = make_template(tmp_path_factory.mktemp("template"))


@pytest.mark.parametrize("is_run", [False, True])
def test_an_order_of_steps_that_has_each_hard_case(is_run):
    """A short random run may miss any of these."""
    (tabs := TwoTabs()).begin(is_run=is_run, one_server=False)
    came = next(n for n, item in enumerate(tabs.views[0].items) if item["id"] == "a/0.png")
    for take, *arguments in (
        (tabs.give_a_label, 0, "answer lost", [came], "junk"),
        (tabs.change_a_class, 0, "sent twice", "junk", None, True),
        (tabs.search, 0, "X", 2),
        (tabs.change_a_class, 0, "answered", "Elmis", "Beetle", True),
        (tabs.give_a_label, 1, "answered", [1], "Elmis"),
        (tabs.throw_out_or_grow, 0, "answered", 2, [0], False),
        (tabs.name_a_group, 1, "answered", 3, "Leuctra", 0),
        (tabs.say_no, 1, "answered", [0], "Leuctra", True),
        (tabs.change_a_class, 1, "answered", "Novum", "Leuctra", True),
        (tabs.split_or_regroup, 0, "answer lost", 2, False),
        (tabs.add_images,),
        (tabs.undo, 0, True),
        (tabs.undo, 0, False),
        (tabs.give_a_label, 0, "never arrives", [0], "X"),
    ):
        take(*arguments)
        tabs.the_page_agrees()
    tabs.teardown()


@pytest.mark.parametrize("is_run", [False, True])
def test_a_group_is_named_after_a_drop_and_the_dropped_name_is_used_again(is_run):
    (tabs := TwoTabs()).begin(is_run=is_run, one_server=True)
    tabs.the_page_agrees()
    for place in range(8):
        tabs.give_a_label(0, "answered", [place], "junk")
    tabs.change_a_class(0, "answered", "junk", None, True)
    tabs.change_a_class(0, "answered", "Baetis", None, True)
    while tabs.groups():
        tabs.name_a_group(0, "answered", 2, "Baetis", 0)
        tabs.the_page_agrees()
    assert all(tabs.review.state.label(n) for n in tabs.individuals)
    tabs.outputs_agree()
    tabs.change_a_class(0, "answered", "Elmis", "Baetis", True)
    tabs.the_page_agrees()
    tabs.teardown()


def test_any_order_of_steps():
    """TAXASIEVE_EXAMPLES=500 makes a long run, which is not seeded."""
    examples = int(os.environ.get("TAXASIEVE_EXAMPLES", 0))
    run_state_machine_as_test(
        TwoTabs,
        settings=settings(
            max_examples=examples or 5,
            stateful_step_count=30,
            derandomize=not examples,
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
