"""Two people do everything in a random order, beside a plain account of what they were told."""

import random
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest

import hbprior
from hbprior import InputError
from hbprior.files.known_classes import KnownClasses
from hbprior.labelling.report import flow_of
from hbprior.labelling.resuming import resume
from tests import simulated

TEXTS = simulated.documents("space", "cooking", "law", per_topic=10)["text"].tolist()
NAMES = "include", "exclude", "maybe", "later", "unsure", "keep"


class Review:
    """A record is known by its issue's number, and an answer by its note."""

    def __init__(self, seed, output):
        self.random, self.output = random.Random(seed), Path(output)
        self.records, self.work_of, self.answers, self.done = [], {}, {}, []
        self.sought, self.files, self.made, self.happened = "include", [], 0, Counter()
        self.twins, self.refused = {}, []
        self.export([(k % 6, TEXTS[k]) for k in range(14)])
        self.work_of = {issue: study for issue, (study, _) in enumerate(self.records)}

    def export(self, records):
        """Its name sorts anywhere, so that the rows' numbers change."""
        table = pd.DataFrame(records, columns=["study", "abstract"])
        table["issue"] = table.index + len(self.records)
        table["title"] = [f"Simulated study {study}" for study in table["study"]]
        table["doi"] = [f"10.1/{study}" for study in table.pop("study")]
        table.to_csv(name := f"{self.random.random():.6f}.csv", index=False)
        self.records, self.files = self.records + records, sorted([*self.files, name])
        self.restart()

    def restart(self, who=None):
        unsaid = dict.fromkeys(["label", "text", "find", "guesses"])
        options = {"tags": False, "double": 0.5, "seed": 0, "form": hbprior.FileFormat()}
        said, prior = KnownClasses([], {}, {}), hbprior.generic_prior()
        self.session = resume(prior, self.files, self.output, said=said, **unsaid, **options)
        self.loop, self.issues = self.session.loop, [*map(int, self.session.references["issue"])]
        self.refused = []
        for person in ("Ann", "Bo"):
            self.loop.sit(person, self.random.choice([person, person.lower()]))

    def update(self, who):
        """A new work, and a copy of an old record, which must join a work that has its twin."""
        twin, issue = self.random.choice(self.records), len(self.records)
        self.export([twin, (issue, TEXTS[issue % len(TEXTS)])])
        self.work_of[issue + 1] = f"new {issue}"
        first = self.issues[self.loop.copies.get(row := self.issues.index(issue), row)]
        others = [k for k, record in enumerate(self.records[:issue]) if record == twin]
        joined = [k for k in others if self.first_of(k) == first]
        assert joined
        self.work_of[issue] = self.work_of[joined[0]]
        self.twins[issue] = joined[0]

    def did(self, who, *deed):
        self.made += 1
        self.done.append((self.made, who, *deed))

    def first_of(self, issue):
        row = self.issues.index(issue)
        return self.issues[self.loop.copies.get(row, row)]

    def answer(self, who):
        if self.loop.steps and self.random.random() < 0.3:
            self.loop.review(who, [self.random.choice([*self.loop.steps])])
        if (row := self.loop.next_row(who, refit=False)) is not None:
            label = self.random.choice([*self.loop.classes * 3, *NAMES])
            self.loop.answer(who, row, label, note := f"note{self.made}", new=[label])
            self.answers[note] = label
            self.did(who, "answer", note)

    def rename(self, who):
        old, new = self.random.choice(self.loop.classes), self.random.choice([*NAMES, None])
        is_merge = new in self.loop.classes
        self.loop.rename(who, old, new)
        changed = [note for note, label in self.answers.items() if label == old and new]
        self.answers |= dict.fromkeys(changed, new)
        self.did(who, "rename", old, new, is_merge and changed, self.sought == old)
        self.sought = new if self.sought == old else self.sought

    def move(self, who):
        rows = self.random.sample(range(len(self.issues)), self.random.randint(1, 2))
        to = self.random.choice([None, self.random.randrange(len(self.issues))])
        self.loop.move(who, rows, to)
        origins = {self.issues[row]: self.work_of[self.issues[row]] for row in rows}
        work = f"made {self.made}" if to is None else self.work_of[self.issues[to]]
        self.work_of |= dict.fromkeys(origins, work)
        self.did(who, "move", origins)

    def undo(self, who):
        """What could not be undone is passed over until the next restart."""
        deeds = [deed for deed in self.done if deed[1] == who and deed not in self.refused]
        self.refused += deeds[-1:]
        self.loop.undo(who)
        self.done.remove(deeds[-1])
        _, _, kind, *what = deeds[-1]
        if kind == "answer":
            del self.answers[what[0]]
        elif kind == "move":
            self.work_of |= what[0]
            for later, twin in self.twins.items():  # a later copy may go back with its twin
                if twin in what[0] and self.first_of(later) == self.first_of(twin):
                    self.work_of[later] = self.work_of[twin]
        else:
            old, new, merged, was_sought = what
            if merged is False:
                merged = [note for note, label in self.answers.items() if new and label == new]
                was_sought = new and self.sought == new
            self.answers |= {note: old for note in merged if note in self.answers}
            self.sought = old if was_sought else self.sought

    def check(self):
        loop, works = self.loop, defaultdict(set)
        for issue, work in self.work_of.items():
            works[work].add(issue)
        assert all(len({*map(self.first_of, issues)}) == 1 for issues in works.values())
        assert len(loop.copies) == len(self.records) - len(works) and loop.find == self.sought

        stages = flow_of(self.session).stages()
        records, duplicates, unread, screened, *outcomes = stages.values()
        assert records == len(self.records) == duplicates + unread + screened
        assert screened == sum(outcomes) and unread + screened == len(works)

        assert {step.note: step.label for step in loop.decisions.history} == self.answers
        if not self.answers:
            return
        saved = hbprior.read_references(self.output).fillna("")
        label_of = dict(zip(map(int, saved["issue"]), saved["label"], strict=True))
        labels = [{label_of.get(issue, "") for issue in issues} for issues in works.values()]
        assert all(len(of_work) == 1 for of_work in labels)
        assert stages["Sought for retrieval"] == labels.count({self.sought})
        written = {*self.output.read_text("utf-8").replace(",", " ").split()}
        assert written >= {*self.answers}


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "output"), [(0, "labels.csv"), (1, "labels.ris")])
def test_no_answer_is_lost_and_the_counts_add_up(seed, output, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    review = Review(seed, output)
    weights = {"answer": 10, "undo": 6, "move": 5, "rename": 3, "restart": 1.5, "update": 1}
    for deed in review.random.choices([*weights], [*weights.values()], k=120):
        with suppress(InputError):
            getattr(review, deed)(review.random.choice(["Ann", "Bo"]))
            review.happened[deed] += 1
        review.check()
    assert {*review.happened} == {*weights} and not [*Path().glob("labels-1*")]
