import pytest

from hbprior import generic_prior, read_rows

EXPORT = """Provider: Some database
Content: text/plain

1.
TY  - JOUR
T1  - Café culture
A1  - One, A.
A1  - Two, B.
N2  - A first line,
and a second.
KW  - coffee
KW  - hbprior: include
ER  -

2.
TY  - BOOK
TI  - No abstract
PY  - 1999
ER  -
\ufeffTY  - JOUR
TI  - Cut short
AB  - One part.
AB  - Another."""
TEXTS = "Café culture\nA first line, and a second.", "No abstract", "Cut short\nOne part.; Another."


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_records_as_reference_managers_export_them(tmp_path, encoding, newline):
    (path := tmp_path / "export.txt").write_text(EXPORT, encoding, newline=newline)
    X, y, cells = read_rows(path, model=generic_prior())
    assert tuple(X) == TEXTS and y.tolist() == ["include", None, None]
    assert cells["authors"][0] == "One, A.; Two, B." and cells["year"][1] == "1999"


@pytest.mark.parametrize("retyped", ["\xa0\xa0-\xa0", "  – "])
def test_tags_that_went_through_a_word_processor(tmp_path, retyped):
    (path := tmp_path / "export.ris").write_text(EXPORT.replace("  - ", retyped, 9), "utf-8")
    assert tuple(read_rows(path, model=generic_prior()).X) == TEXTS


@pytest.mark.parametrize("tag", ["AB", "TI", "N1", "UR", "AU", "ZZ"])
def test_a_repeated_tag_may_wrap(tmp_path, tag):
    record = f"TY  - JOUR\nT1  - Otters\n{tag}  - One.\n{tag}  - Two\n  winters.\nER  - \n"
    (path := tmp_path / "export.ris").write_text(record)
    [row] = read_rows(path, model=generic_prior()).cells.to_numpy()
    assert ("One.; Two winters." in " ".join(row)) == (tag in ("AB", "TI", "AU"))


@pytest.mark.parametrize(
    ("kind", "export"),
    [
        ("PubMed", "\nPMID- 123\nOWN - NLM\nTI  - Otters\n"),
        ("BibTeX", "Scopus\nEXPORT DATE: today\n\n@ARTICLE{One2020,\n  title = {Otters},\n}\n"),
        ("Web of Science", "\ufeffFN Clarivate\nVR 1.0\nPT J\nTI Otters\nER\n"),
    ],
)
def test_other_exports_are_read_but_may_be_quoted(tmp_path, kind, export):
    (path := tmp_path / "export.txt").write_text(export, "utf-8", newline="\r\n")
    assert read_rows(path, model=generic_prior()).X.tolist() == ["Otters"], kind
    path.write_text(f'id,text\n1,"Why does this fail?\n{export}"\n2,Thanks\n', "utf-8")
    assert len(read_rows(path, model=generic_prior()).X) == 2
