"""Which records are copies of one work. A missed copy costs a minute, and a false one a study."""

import html
import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from rapidfuzz import fuzz, utils

_MARKUP = re.compile(r"</?[a-z]+>")
# As in "Title. [Review] [58 refs]", "Title.[Erratum appears in …]" and "Title (vol 142, pg 310)".
_NOTES = re.compile(r"(?<=.)(\[erratum.*|\(vol \d.*|(\[[^\[\]]*\][.\s]*)+$)")
_LITTLE_WORDS = frozenset(["a", "an", "and", "for", "in", "of", "on", "the", "to", "with"])
_SEQUEL = re.compile(r"part|repl(y|ies)|respon(se|ds?)|comment(s|ary)?")
# Words that make a title another work's: a reply to it, its correction, or its next part.
_TELLING = re.compile(
    rf"{_SEQUEL.pattern}|errat(um|a)|corrigendum|correction|retract(ed|ion)|protocol|update|"
    r"\d+|[ivx]{1,4}|[b-e]"
)
_LONGEST_TITLE = 1000  # characters that are compared
_SAME_SPELLING = 85  # of 100, for a word with a typo or a British ending
_SAME_ABSTRACT = 70  # of 100; unrelated prose scores about 50
_DISTINCTIVE, _DISTINCTIVE_ABSTRACT = 30, 200  # letters
_NEIGHBOURS = 20  # within a block, so that a thousand "Editorial"s take linear time
_END_OF_A_TITLE = 25  # letters


class Citation(NamedTuple):
    """A record's fields, without what differs between databases."""

    title: tuple[str, ...]
    surnames: tuple[str, ...]
    journal: tuple[str, ...]
    year: str
    volume: str
    issue: str
    page: str
    last_page: str
    doi: str
    abstract: str

    @classmethod
    def of(cls, record: Any) -> "Citation":
        title = _MARKUP.sub("", html.unescape(record.title[:_LONGEST_TITLE]).casefold())
        page, last_page, *_ = *re.findall(r"\d{1,9}", record.pages), "", ""
        doi = re.search(r"10\.\d+/\S*[^\s.]", record.doi.casefold().replace("%2f", "/"))
        return cls(
            _words(_NOTES.sub("", title)) or _words(title),
            _surnames(record.authors),
            _words(re.split(r"conference:|[:(=]", record.journal.casefold())[0]),
            _number(record.year),
            _number(record.volume),
            _number(record.issue),
            page := _number(page),
            page[: -len(last_page)] + last_page if last_page else "",  # 417-25 ends on page 425
            doi[0] if doi else "",
            "".join(_words(record.abstract[: 2 * _DISTINCTIVE_ABSTRACT]))[:_DISTINCTIVE_ABSTRACT],
        )


def works_of(fields: pd.DataFrame, identities: Sequence[Hashable]) -> np.ndarray:
    """A number for each record, from 1 in order of appearance. Equal `identities` are copies."""
    distinct, _ = pd.factorize(pd.Series(identities, dtype=object))
    firsts = np.unique(distinct, return_index=True)[1]
    citations = [*map(Citation.of, fields.iloc[firsts].itertuples())]
    groups = [[k] for k in range(len(citations))]
    for one, other in _candidates(citations):
        ours, theirs = groups[one], groups[other]
        if ours is theirs or not are_one_work(citations[one], citations[other]):
            continue
        if not any(contradict(citations[a], citations[b]) for a, b in product(ours, theirs)):
            ours += theirs
            for member in theirs:
                groups[member] = ours
    return pd.factorize(np.array([group[0] for group in groups])[distinct])[0] + 1


def title_key(title: str) -> str:
    return "".join(_words(title[:_LONGEST_TITLE]))


def is_refreshed(one: Citation, other: Citation) -> bool:
    """Whether a later export may give one record as the other. A supplement's talks share a DOI."""
    if are_one_work(one, other):
        return True
    titles = (" ".join(citation.title) for citation in (one, other))
    is_alike = _same_abstract(one, other) or fuzz.token_set_ratio(*titles) >= _SAME_SPELLING
    return bool(_agree(one.doi, other.doi) and is_alike)


def likeness(one: pd.Series, other: pd.Series) -> tuple[float, float]:
    """Of two records' words, and then of the rest. A field that either lacks counts neither way."""

    def over(*fields: str) -> float:
        return sum(
            fuzz.ratio(one[name], other[name], processor=utils.default_process) - _SAME_ABSTRACT
            for name in fields
            if one[name] and other[name]
        )

    return over("title", "abstract"), over("authors", "year", "journal", "volume", "pages", "doi")


def _candidates(citations: list[Citation]) -> Iterator[tuple[int, int]]:
    """Pairs that share a DOI, a place in a volume, or either end of the title."""
    blocks: dict[Hashable, list[int]] = defaultdict(list)
    for k in sorted(range(len(citations)), key=citations.__getitem__):
        cited = citations[k]
        title = "".join(cited.title)
        keys = (
            [cited.doi],
            [cited.volume, cited.page],
            [cited.year, cited.page, *cited.surnames[:1]],
        )
        for kind, key in enumerate([*keys, [title[:_END_OF_A_TITLE]], [title[-_END_OF_A_TITLE:]]]):
            if all(key):
                blocks[kind, *key].append(k)
    pairs = (
        (one, other)
        for block in blocks.values()
        for k, one in enumerate(block)
        for other in block[k + 1 : k + 1 + _NEIGHBOURS]
    )
    return iter(dict.fromkeys(pairs))


def _words(text: str) -> tuple[str, ...]:
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text)).casefold()
    return tuple(word for word in re.findall(r"\d+|[^\W\d_]+", plain) if word not in _LITTLE_WORDS)


def _number(text: str) -> str:
    return digits[0] if (digits := re.search(r"[1-9]\d{0,8}", text)) else ""


def _surnames(authors: str) -> tuple[str, ...]:
    """The words of the first few names, without initials. Given names do no harm."""
    without_initials = re.sub(r"\b[A-Z]{1,3}\b(?=[.,;]|$| and )", "", authors[:200])
    words = _words(without_initials) or _words(authors[:200])
    return tuple(word for word in words if len(word) > 1 and word != "anonymous")


def contradict(one: Citation, other: Citation) -> bool:
    """Whether nothing could make them one work, not even a third record that is like both."""
    has_moved = _differ(one.volume, other.volume) or _differ(one.year, other.year)
    if _differ(one.doi, other.doi) or (has_moved and _differ(one.page, other.page)):
        return True
    # Two talks by one team may share a page, and all of the title but its end.
    is_retitled = "".join(one.title) != "".join(other.title) and not _agree(one.doi, other.doi)
    return is_retitled and _same_abstract(one, other) is False


def _same_abstract(one: Citation, other: Citation) -> bool | None:
    """By their starts, either of which may have gained a heading or a notice."""
    if not one.abstract or not other.abstract:
        return None
    return fuzz.partial_ratio(one.abstract, other.abstract) >= _SAME_ABSTRACT


def are_one_work(one: Citation, other: Citation) -> bool:
    """A title is never enough: a talk and its paper share one, and so do all "Editorial"s."""
    if contradict(one, other) or not one.title or not other.title:
        return False
    year, volume, issue, page, last_page, doi = (
        _agree(getattr(one, field), getattr(other, field))
        for field in ("year", "volume", "issue", "page", "last_page", "doi")
    )
    if volume is False and not doi:
        return False
    authors, journal = _same_authors(one, other), _same_journal(one.journal, other.journal)
    same_place = page and (volume or (year and journal))
    is_distinctive = all(
        len("".join(cited.title).encode()) >= _DISTINCTIVE for cited in (one, other)
    )
    has_one_abstract = len(one.abstract) == _DISTINCTIVE_ABSTRACT and one.abstract == other.abstract
    if doi and has_one_abstract:  # whatever has become of the title
        return True
    if not _same_title(one.title, other.title):
        is_same_item = bool(same_place and journal and authors and issue is not False)
        return is_same_item and (_holds_the_other(one.title, other.title) or _is_paper(one, other))
    if authors is False:
        return bool(same_place and journal and last_page and is_distinctive)
    if doi or (same_place and (authors or journal)):
        return True
    if authors and journal and volume and issue and is_distinctive:  # whatever the pages say
        return True
    if False in (page, issue) or (journal is False and not volume):
        return False
    if year is False and abs(int(one.year) - int(other.year)) > 1:
        return False
    if has_one_abstract:
        return True
    evidence = sum(map(bool, (authors, journal, year, volume, page)))
    return is_distinctive and evidence >= (2 if authors else 3)


def _holds_the_other(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    """As when a database adds a section's name, or the citation that a letter is about."""
    short, long = sorted((one, other), key=lambda words: len("".join(words)))
    letters, ends = "".join(short), {0, *accumulate(map(len, long))}
    start = "".join(long).find(letters)
    is_within = {start, start + len(letters)} <= ends  # as whole words
    return is_within and len(letters) >= _DISTINCTIVE and _sequels(one) == _sequels(other)


def _is_paper(one: Citation, other: Citation) -> bool:
    """A paper has its pages to itself, however its title is translated. Letters share theirs."""
    is_paper = _agree(one.last_page, other.last_page) and int(one.last_page) > int(one.page) + 1
    return bool(is_paper) and _telling(one.title) == _telling(other.title)


def _agree(one: str, other: str) -> bool | None:
    """None where either is missing."""
    return one == other if one and other else None


def _differ(one: str, other: str) -> bool:
    return _agree(one, other) is False


def _sequels(words: tuple[str, ...]) -> set[str]:
    return {*filter(_SEQUEL.fullmatch, words)}


def _telling(words: tuple[str, ...]) -> list[str]:
    return sorted(filter(_TELLING.fullmatch, words))


def _same_title(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    """Words may be respelt, and a subtitle may be missing, but no word may stand for another."""
    if "".join(one) == "".join(other):
        return True
    changes = SequenceMatcher(None, one, other, autojunk=False).get_opcodes()
    for kind, start, end, other_start, other_end in changes:
        ours, theirs = one[start:end], other[other_start:other_end]
        if kind == "equal" or "".join(ours) == "".join(theirs):
            continue
        is_subtitle = kind != "replace" and (end, other_end) == (len(one), len(other)) and start > 3
        is_respelt = _is_respelt("".join(ours), "".join(theirs))
        if _telling(ours) != _telling(theirs) or not (is_subtitle or is_respelt):
            return False
    return True


def _is_respelt(one: str, other: str) -> bool:
    """A prefix is no slip: it turns "typical" into "atypical", and "hyper" into "hypo"."""
    starts = [re.sub("[ao]e", "e", word)[:4] for word in (one, other)]
    return starts[0] == starts[1] and fuzz.ratio(one, other) >= _SAME_SPELLING


def _same_authors(one: Citation, other: Citation) -> bool | None:
    """Whether either's first author is among the other's."""
    if not one.surnames or not other.surnames:
        return None
    return any(
        fuzz.ratio(ours.surnames[0], name) >= 80
        for ours, theirs in ((one, other), (other, one))
        for name in theirs.surnames
    )


def _same_journal(one: tuple[str, ...], other: tuple[str, ...]) -> bool | None:
    """Whether the shorter name abbreviates the longer, or its start."""
    if not one or not other:
        return None
    short, long = sorted((one, other), key=lambda words: (len(words), len("".join(words))))
    if "".join(short) == "".join(word[0] for word in long):
        return True
    rest = iter(long)
    return all(any(_abbreviates(word, full) for full in rest) for word in short)


def _abbreviates(word: str, full: str) -> bool:
    letters = iter(full)
    return word[0] == full[0] and all(letter in letters for letter in word)
