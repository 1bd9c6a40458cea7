"""Screening a search: its duplicates against bib-dedupe, and the page's wait against ASReview's."""

import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pandas as pd

import hbprior
from experiments.common import corpus, data_file, publish, seconds
from experiments.finding import asreview

RECORDS, PEOPLE, ANSWERS = 50_000, 4, 1000
CLASSES = ["exclude", "include"]
GOALS = {"find": ["--find", "include"], "learn": []}


def _same_title(records: pd.DataFrame) -> np.ndarray:
    return records["title"].str.lower().str.replace(r"\W", "", regex=True).to_numpy()


def _bib_dedupe(records: pd.DataFrame) -> np.ndarray:
    from bib_dedupe.bib_dedupe import block, cluster, match, prep

    quietly, works = {"verbosity_level": 0, "cpu": 1}, np.arange(len(records))
    pairs = block(prep(records.assign(ID=works.astype(str)), **quietly), **quietly)
    for group in cluster(match(pairs, **quietly), verbosity_level=0):
        works[[*map(int, group)]] = int(group[0])
    return works


def _ours(records: pd.DataFrame) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        records.to_csv(path := Path(folder, "search.csv"), index=False)
        return hbprior.read_references(path)["work"].to_numpy()


def duplicates() -> None:
    methods = {"the same title": _same_title, "bib-dedupe": _bib_dedupe, "hbprior": _ours}
    lines = []
    for search in ("stroke", "haematology"):
        records = pd.read_csv(data_file(f"references/{search}.csv"), dtype=str).fillna("")
        truth = records.pop("work")
        for name, method in methods.items():
            started = time.process_time()
            pairs = pd.DataFrame({"true": truth, "found": method(records)}).drop_duplicates()
            lines.append(
                {
                    "search": search,
                    "method": name,
                    "removed": (len(truth) - len(pairs)) / (len(truth) - truth.nunique()),
                    "works lost": len(pairs) - pairs["found"].nunique(),
                    "CPU seconds": time.process_time() - started,
                }
            )
    publish("screening-duplicates", pd.DataFrame(lines))


def _documents(count: int) -> tuple[pd.Series, np.ndarray]:
    rows = pd.concat(corpus(name) for name in ("newsgroups", "screening", "reviews"))
    rows = rows.drop_duplicates("text").sample(count, random_state=0).reset_index()
    return rows["text"], (rows["label"] == "sci.med").to_numpy(int)


@contextmanager
def _served(texts: pd.Series, labels: pd.Series, flags: list[str]) -> Iterator[tuple[str, Path]]:
    """The address of a real `label --browser`, which resumes from `labels`, and its output."""
    with tempfile.TemporaryDirectory() as folder:
        rows, output = texts.rename_axis("id").reset_index(), Path(folder, "labels.csv")
        rows.to_parquet(source := Path(folder, "rows.parquet"))
        rows.loc[labels.index].assign(label=labels).to_csv(output, index=False)
        line = [sys.executable, "-m", "hbprior", "label", source, "-o", output, "--browser", *flags]
        with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as server:
            try:
                addresses = (re.search(r"http://\S+", it) for it in server.stderr)
                yield next(filter(None, addresses))[0], output
            finally:
                server.kill()


def _post(address: str, who: str, action: str, **details: object) -> dict:
    body = json.dumps({"seat": who, "who": who, **details}).encode()
    request = Request(f"{address}api/{action}", body, {"Content-Type": "application/json"})
    with build_opener(ProxyHandler({})).open(request, timeout=300) as response:
        return json.load(response)


def _earlier(y: np.ndarray, count: int) -> pd.Series:
    read = np.append(np.flatnonzero(y)[: count // 5], np.flatnonzero(1 - y)[: count - count // 5])
    return pd.Series(np.array(CLASSES)[y[read]], read)


def _waits(address: str, y: np.ndarray, peer: partial) -> dict[str, float]:
    """Each answer is timed beside the peer. The page asks for `insight` while a row is read."""
    post, times = partial(_post, address, "Ann"), []
    row = post("look")["card"]["row"]
    for _ in range(9):
        meanwhile = seconds(partial(post, "insight", row=row))
        started = time.perf_counter()
        row = post("answer", row=row, label=CLASSES[y[row]])["card"]["row"]
        times.append((time.perf_counter() - started, meanwhile, seconds(peer)))
    wait, meanwhile, theirs = np.median(times, axis=0)
    return {"seconds": wait, "to ASReview": wait / theirs, "refit meanwhile": meanwhile}


def wait() -> None:
    """From an answer to the next row, over HTTP and with the answer on disk."""
    (texts, y), lines = _documents(RECORDS), []
    ranker = asreview(texts)
    for count in (10, 100, 1000):
        read = (labels := _earlier(y, count)).index.to_numpy()
        peer = partial(lambda read: np.argsort(ranker(read, y[read])), read)
        for goal, flags in GOALS.items():
            with _served(texts, labels, flags) as (address, _):
                lines.append({"labels": count, "goal": goal, **_waits(address, y, peer)})
    publish("screening-wait", pd.DataFrame(lines))


def crowd() -> None:
    """People answer as fast as the server lets them, and the file is read after the last answer."""
    texts, y = _documents(5 * ANSWERS)
    with _served(texts, _earlier(y, 10), GOALS["find"]) as (address, output):

        def work(who: str) -> list[tuple[int, str, str]]:
            reply, given = _post(address, who, "look"), []
            for _ in range(ANSWERS // PEOPLE):
                given.append((row := reply["card"]["row"], label := CLASSES[y[row]], who))
                reply = _post(address, who, "answer", row=row, label=label)
            return given

        started = time.perf_counter()
        with ThreadPoolExecutor(PEOPLE) as pool:
            given = [it for each in pool.map(work, "ABCD") for it in each]
        taken = time.perf_counter() - started
        saved = {*pd.read_csv(output)[["id", "label", "hbprior_who"]].itertuples(False, None)}
    found = {"answers": len(given), "rows": len({row for row, *_ in given})}
    found |= {"kept": len(saved.intersection(given)), "seconds": taken}
    publish("screening-crowd", pd.DataFrame([found]))
