import warnings
from itertools import permutations
from pathlib import Path

import pandas as pd
import pytest

import hbprior
from hbprior import HbpriorWarning, InputError, read_references
from hbprior.files.references.ris import with_decision

TITLE = "Sea otters and the recovery of kelp forests in Tromsø"
RECORD = {
    "title": TITLE,
    "abstract": "Otters eat 25% of their weight & more.",
    "authors": "Müller, Ann; Two, Bo",
    "year": "2020",
    "journal": "Marine Ecology",
    "volume": "12",
    "issue": "3",
    "pages": "417-425",
    "doi": "10.1000/otter",
}
EXPORTS = {
    "ebsco.ris": """TY  - JOUR
T1  - {title}
AU  - Müller, Ann
AU  - Two, Bo
JF  - Marine Ecology
Y1  - 2020/04/03/
VL  - 12
IS  - 3
SP  - 417
EP  - 425
AB  - {abstract} [ABSTRACT FROM AUTHOR]
AB  - Copyright of Marine Ecology is the property of Someone and its content may not be copied.
L3  - {doi}
ER  -
""",
    "pubmed.txt": """
PMID- 1
OWN - NLM
VI  - 12
IP  - 3
DP  - 2020 Feb
TI  - Sea otters and the recovery of
      kelp forests in Tromsø
PG  - 417-425
LID - S1 [pii]
LID - {doi} [doi]
AB  - {abstract}
FAU - Müller, Ann
FAU - Two, Bo
JT  - Marine Ecology
""",
    "zotero.bib": """@string{{me = "Marine Ecology"}}
@Article{{key, Title = {{Sea otters and the recovery of {{kelp}} forests in Troms{{\\o}}}},
  author = "M{{\\"u}}ller, Ann and Two, Bo", journal = me, year = 2020, volume = {{12}},
  number = {{3}}, pages = {{417--425}}, doi = {{https://doi.org/{doi}}}, note = {{1}}, note = {{2}},
  abstract = {{Otters eat 25% of their weight \\& more.}}}}
""",
    "savedrecs.txt": """FN Clarivate Analytics Web of Science
VR 1.0
PT J
AU Müller, Ann
   Two, Bo
TI Sea otters and the recovery of
   kelp forests in Tromsø
SO Marine Ecology
AB {abstract}
ZZ
VL 12
IS 3
BP 417
EP 425
DI {doi}
PY 2020
ER
""",
    "embase.csv": """"SEARCH QUERY","otter:ti"

Title,Author Names,Source,Source title,Year,Volume,Issue,First Page,Last Page,Abstract,DOI,x,x
{title},"{authors}",Embase,Marine Ecology,2020,12,3,417,425,{abstract},{doi},,
""",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def export(name, folder=".", **options):
    Path(folder, name).write_text(EXPORTS[name].format(**RECORD), **{"encoding": "utf-8"} | options)


@pytest.mark.parametrize("name", EXPORTS)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-16", "\r\n")])
def test_every_format_gives_the_same_record(name, encoding, newline):
    export(name, encoding=encoding, newline=newline)
    [found] = read_references(name).drop(columns="label").to_dict("records")
    assert found == RECORD | {"source": name, "work": 1}


@pytest.mark.parametrize("name", [it for it in EXPORTS if "csv" not in it])
def test_joined_files_with_trailing_spaces_lose_nothing(name):
    Path(name).write_text(EXPORTS[name].format(**RECORD).replace("\n", " \n") * 3, "utf-8")
    assert read_references(name)[list(RECORD)].to_dict("records") == [RECORD] * 3


@pytest.mark.parametrize("name", [it for it in EXPORTS if "csv" not in it])
@pytest.mark.parametrize("seam", ["", " ", "\ufeff"])
def test_files_joined_without_a_line_break_lose_nothing(name, seam):
    Path(name).write_text(seam.join([EXPORTS[name].format(**RECORD).strip()] * 3), "utf-8")
    assert read_references(name)[list(RECORD)].to_dict("records") == [RECORD] * 3


@pytest.mark.parametrize("names", [*permutations([it for it in EXPORTS if "csv" not in it], 2)])
def test_two_formats_in_one_file_are_refused(names):
    Path("both").write_text("".join(EXPORTS[name].format(**RECORD) for name in names), "utf-8")
    with pytest.raises(InputError, match=r"another format at line \d+"):
        read_references("both")


@pytest.mark.parametrize(
    ("latex", "plain"),
    [
        (r"p {\textless} 0.05 at \href{https://a.org}{us}", "p < 0.05 at us (https://a.org)"),
        (r"\texttt{BERT}, \unheard{of} and {\em \LaTeX} too", "BERT, of and LaTeX too"),
        (r"$5 for ~3\\% of \#1 & #2", "$5 for ~3% of #1 & #2"),
        (r'$\alpha$ \textbar{} 5% % of "all', 'α | 5% % of "all'),
    ],
)
def test_bibtex_keeps_every_word_and_sign(latex, plain):
    above = '@Comment{by "a tool"}\n' + "% a long notice\n" * 50
    Path("a.bib").write_text(f"{above}@book{{a, % one, = {{\n title = {{{latex}}}, % two\n}}")
    assert read_references("a.bib")["title"].tolist() == [plain]


def test_dividers_and_blank_rows_are_no_records():
    lines = (
        "(internal) id,abstract,title",
        "1,a,One",
        ",,",
        "",
        "not yet labeled,,",
        " , ,",
        "2,,Two",
    )
    Path("a.csv").write_text("\n".join(lines))
    assert read_references("a.csv")["title"].tolist() == ["One", "Two"]


@pytest.mark.parametrize("retyped", ["TI\xa0\xa0-\xa0", "TI  – "])
def test_pubmeds_tags_may_have_been_through_a_word_processor(retyped):
    Path("a").write_text(EXPORTS["pubmed.txt"].format(**RECORD).replace("TI  - ", retyped), "utf-8")
    assert read_references("a")[list(RECORD)].to_dict("records") == [RECORD]


def test_a_workbook():
    names = {"title": "Article Title", "year": "Publication Year", "journal": "Source Title"}
    pd.DataFrame([RECORD | {"year": 2020}]).rename(columns=names).to_excel("a.xlsx", index=False)
    assert read_references("a.xlsx").iloc[0][list(RECORD)].to_dict() == RECORD


def test_a_folder_is_its_exports_for_every_reader():
    Path("search").mkdir()
    for name in EXPORTS:
        export(name, "search")
    Path("search/strategy.docx").write_bytes(b"PK\3\4")
    with pytest.warns(HbpriorWarning, match="strategy.docx"):
        found, rows = (
            read_references("search"),
            hbprior.read_rows("search", model=hbprior.generic_prior()),
        )
    assert found["source"].tolist() == sorted(EXPORTS) and set(found["work"]) == {1}
    assert rows.X.tolist() == [f"{TITLE}\n{RECORD['abstract']}"] * 5


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("a,b\n1,2\n", "no column of titles"),
        ("@article{a, title={x}}\n@book{b, title={y", "line 2"),
    ],
)
def test_what_is_no_export_is_refused(content, said):
    Path("file").write_text(content)
    with pytest.raises(InputError, match=said):
        read_references("file")


def test_earlier_decisions():
    notes = "ASReview_relevant", "L1\nASReview_irrelevant", "ASReview_not_seen"
    records = (f"TY  - JOUR\nTI  - Work {k}\nN1  - {it}\nER  - \n" for k, it in enumerate(notes))
    Path("a.ris").write_text("".join(records))
    Path("b.csv").write_text("title,abstract,asreview_label\nA,,1\nB,,0\nC,,\n")
    labels = read_references("a.ris", "b.csv")["label"].fillna("")
    assert labels.tolist() == ["include", "exclude", ""] * 2


@pytest.mark.parametrize("block", ["hbprior: no\nkelp\notter", "kelp\nhbprior: no\notter"])
def test_a_decision_that_endnote_moved_into_its_keyword_block_is_replaced(block):
    record = f"TY  - JOUR\nKW  - {block}\nTI  - Otters"
    Path("a.ris").write_text(record)
    assert read_references("a.ris")["label"][0] == "no"
    expected = "TY  - JOUR\nKW  - kelp\notter\nTI  - Otters\nKW  - hbprior: yes\nER  - \n\n"
    assert with_decision(record, "yes") == expected


def works(*changes):
    base = RECORD | {"doi": "", "abstract": ""}
    pd.DataFrame([base | it for it in changes]).rename_axis("id").to_csv("search.csv")
    return read_references("search.csv")["work"].tolist()


UNPLACED = {"volume": "", "issue": "", "pages": ""}


@pytest.mark.parametrize(
    "copy",
    [
        {"title": f"[{TITLE.upper()}]. [Review] [58 refs]", "authors": "Muller A, Two B"},
        {"journal": "Mar Ecol", "pages": "417-25", "issue": "3 Suppl"},
        {"title": "Seeotter und die Erholung der Tangwälder"},
        {"title": f"{TITLE}: a field study"},
        UNPLACED | {"year": "2019"},
    ],
)
def test_copies_are_one_work(copy):
    assert works({}, copy) == [1, 1]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"doi": "10.1/a"}, {"doi": "10.1/b"}),
        ({}, {"journal": "Proceedings of Otter Day", "volume": "2", "pages": "S4"}),
        ({}, {"title": f"Erratum: {TITLE}"} | UNPLACED),
        ({}, {"title": f"{TITLE}: reply"} | UNPLACED),
        ({}, {"authors": "Else, Some"} | UNPLACED),
        ({"title": f"{TITLE}, part I"}, {"title": f"{TITLE}, part II"} | UNPLACED),
        ({"title": f"{TITLE} I", "pages": "9"}, {"title": f"{TITLE} II", "pages": "9"}),
        ({"pages": "9"}, {"title": f"{TITLE}, part 2", "pages": "9"}),
        ({}, {"volume": "13"}),
        (
            {"pages": "9", "abstract": "We counted the urchins in twelve bays."},
            {"pages": "9", "abstract": "Fishers told us why.", "title": f"{TITLE}: interviews"},
        ),
        ({"title": f"Typical {TITLE}"}, {"title": f"Atypical {TITLE}"} | UNPLACED),
        ({"title": f"{TITLE} in men", "pages": "9"}, {"title": f"{TITLE} in women", "pages": "9"}),
        ({"title": "Editorial"} | UNPLACED, {"title": "Editorial"} | UNPLACED),
        (
            {"title": "海獭与海藻森林的恢复研究"} | UNPLACED,
            {"title": "海胆与珊瑚礁的衰退研究"} | UNPLACED,
        ),
        (
            {"doi": "10.1/supplement", "pages": "9"},
            {"doi": "10.1/supplement", "pages": "9", "title": "Stews"},
        ),
    ],
)
def test_look_alikes_are_two_works(one, other):
    assert works(one, other) == [1, 2]


def test_a_retitled_record_is_known_by_its_doi_and_its_abstract():
    record = {"doi": "10.1/a", "abstract": "Otters eat urchins in every bay. " * 10} | UNPLACED
    assert works(record, record | {"title": "Kelp returns with otters"}) == [1, 1]


def test_a_record_like_two_works_does_not_join_them():
    first, _, last = works({"doi": "10.1/a"}, {}, {"doi": "10.1/b"})
    assert first != last


def test_the_real_exports(data):
    with warnings.catch_warnings(action="ignore"):
        found = read_references(data / "references/exports")
    counts = {"abstrackr.csv": 10, "cinahl.ris": 9, "pubmed.ris": 50, "scopus.bib": 3}
    counts |= {"webofscience.ciw": 5}
    assert found["source"].value_counts().to_dict() == dict.fromkeys(found["source"], 10) | counts
    assert all(found["title"]) and found["source"].nunique() == 10
    assert not found["abstract"].str.contains("is the property of").any()


MISREAD = {
    "joined.ris": ["One abs", "Two abs"],
    "indented.ris": ["One abs", "Two abs"],
    "joined.nbib": ["One a", "Two b"],
    "eric.nbib": ["One study An abstract.", "Two study Another."],
    "no-type.ris": ["One abs", "Two b"],
    "book.ris": ["A book", "Chap", "Translated"],
    "book.nbib": [
        "Screening for depression in adults and older adults in primary care: an updated review "
        "Plain summary that wraps over two lines."
    ],
    "href.bib": ["First Code is at our site (https://example.org). More.", "Last"],
    "zotero.bib": ["First p < 0.05, >3, E. coli, CO2, ~5 µm, ®", "Last"],
    "macros.bib": [
        "First We use BERT and Foo, COVID-19, Bar, “quoted”, “said”, H2O, u, hb, up LaTeX",
        "Last",
    ],
    "percent.bib": ["First path C: 5% of all. Rest of it.", "Last"],
    "comment.bib": ["Last", "Second"],
}


@pytest.mark.parametrize("name", MISREAD)
def test_awkward_exports_keep_every_record_and_word(data, name):
    records = read_references(data / "references/misread" / name)
    assert (records["title"] + " " + records["abstract"]).str.strip().tolist() == MISREAD[name]


def test_awkward_exports_keep_their_other_fields(data):
    names = "refworks.tsv", "group-author.bib", "two-talks-twice.ris"
    refworks, group, talks = (read_references(data / "references/misread" / it) for it in names)
    assert len(refworks) == 10 and (refworks[["title", "authors", "year"]] != "").all(axis=None)
    assert group["authors"][0] == "Food and Drug Administration; Lee, A"
    assert group["doi"][0] == "10.1/a_b--c" and talks["work"].tolist() == [1, 2, 1, 2]


@pytest.mark.parametrize(("name", "removed"), [("stroke", 0.984), ("haematology", 0.879)])
def test_real_searches_lose_their_copies_and_no_work(data, name, removed):
    records = pd.read_csv(data / f"references/{name}.csv", dtype=str)
    records.drop(columns="work").to_csv("search.csv", index=False)
    pairs = pd.DataFrame({"true": records["work"], "found": read_references("search.csv")["work"]})
    left = len(pairs.drop_duplicates())
    assert left == pairs["found"].nunique()
    assert len(pairs) - left >= removed * (len(pairs) - pairs["true"].nunique())
