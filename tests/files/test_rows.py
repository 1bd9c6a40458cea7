"""No row is lost to a header, a comma or a quotation mark."""

import logging

import pandas as pd
import pytest

from hbprior import FileFormat, HbpriorWarning, InputError, generic_prior, read_rows, read_tasks

DOCUMENTS = [f"Please send parcel number {number} again" for number in range(700)]
NO_HEADER = FileFormat(header="none")


def documents(path, **options):
    return read_rows(path, model=generic_prior(), **options).X.tolist()


def with_changes(changes):
    return [changes.get(position, text) for position, text in enumerate(DOCUMENTS)]


@pytest.mark.parametrize(
    "changes",
    [{600: '"Open', 650: 'a 12"'}, {600: '"Never closed'}, {600: '"Hello" she said'}, {1: '"A'}],
)
def test_bare_quotes_between_tabs_are_text(saved, changes):
    texts = with_changes(changes)
    assert documents(saved("label\ttext\n" + "".join(f"a\t{text}\n" for text in texts))) == texts


@pytest.mark.parametrize("columns", [["text"], ["label", "text"], ["text", "label"]])
@pytest.mark.parametrize("separator", [",", "\t"])
def test_properly_quoted_cells_stay_whole(saved, columns, separator):
    texts = with_changes({3: 'One, two\nand "three"', 600: "a\tb", 699: "x,y"})
    rows = pd.DataFrame({"label": "a", "text": texts})[columns]
    path = saved(rows.to_csv(index=False, sep=separator))
    assert documents(path, file_format=FileFormat(separator=separator)) == texts


@pytest.mark.parametrize(("header", "label"), [("label,text", "a,"), ("text", "")])
def test_commas_cannot_tell_so_rows_joined_by_quotes_are_named(saved, header, label):
    texts = with_changes({600: '"Open', 650: 'a 12"'})
    with pytest.warns(HbpriorWarning, match="join 51 lines .* from line 602"):
        documents(saved("\n".join([header, *(label + text for text in texts)])))


@pytest.mark.parametrize("header", ["text", "message"])
@pytest.mark.parametrize(
    "changes",
    [
        {30: "Well, no"},
        {600: "Well, no, never"},
        {position: "Yes" + ", yes" * (position % 3) for position in range(700)},
        {5: '"Open', 20: 'a 12"', 29: "Well, no"},
    ],
)
def test_in_one_column_commas_are_punctuation(saved, header, changes):
    texts = with_changes(changes)
    assert documents(saved("\n".join([header, *texts]))) == texts
    assert documents(saved("\n".join(texts)), file_format=NO_HEADER) == texts


def test_a_document_taken_for_the_header_is_named_with_the_flag(saved):
    with pytest.warns(HbpriorWarning, match="parcel number 0.*--header none"):
        documents(saved("\n".join(DOCUMENTS)))


@pytest.mark.parametrize("content", ['text\none\n""\n\nthree', 'id,text\n1,one\n,""\n,\n3,three'])
def test_an_empty_document_in_quotes_keeps_its_row(saved, content):
    assert documents(saved(content)) == ["one", "", "three"]


def test_what_is_skipped_above_the_header_is_said(saved, caplog):
    with caplog.at_level(logging.INFO, "hbprior"):
        assert documents(saved("Our survey\n\nlabel,text\na,one")) == ["one"]
    assert "line 3" in caplog.text and "'Our survey'" in caplog.text and "--header" in caplog.text
    with pytest.warns(HbpriorWarning, match="skipped: 'first'"):
        documents(saved("first\ntext\nthird"))


def test_the_headers_line_can_be_given(saved):
    path = saved("label,x\n" * 60 + "label,y\n0,1\n1,2")
    assert read_tasks(path, file_format=FileFormat(header=61)).X.to_dict("list") == {"y": [1, 2]}
    with pytest.raises(InputError, match="No row starts at line 70"):
        read_tasks(path, file_format=FileFormat(header=70))
    with pytest.raises(InputError, match="from 1, or 'none'"):
        FileFormat(header=0)


def test_columns_without_a_header_are_numbered(saved):
    with pytest.raises(InputError, match="--header none"), pytest.warns(HbpriorWarning):
        read_tasks(saved("yes,1\nno,2"))
    X, y, _ = read_tasks(saved("yes,1\nno,2"), label="column_1", file_format=NO_HEADER)
    assert (X["column_2"].tolist(), y.tolist()) == ([1, 2], ["yes", "no"])


def test_columns_without_a_header_match_a_prior_by_position(saved, table_prior, person):
    path = saved(person[0].to_csv(index=False, header=False))
    X = read_rows(path, model=table_prior, file_format=NO_HEADER).X
    assert table_prior.predict_proba(X) == pytest.approx(table_prior.predict_proba(person[0]))


def test_a_file_of_labels_keeps_its_header_beside_documents_without_one(saved):
    paths = saved("text,label\none,a", "ask"), saved("one\ntwo", "all")
    X, y, _ = read_rows(*paths, model=generic_prior(), file_format=NO_HEADER)
    assert (X.tolist(), y.tolist()) == (["one", "one", "two"], ["a", None, None])


def test_an_error_names_the_line_on_which_its_row_starts(saved):
    with pytest.raises(InputError, match="'4o' at line 3"):
        read_tasks(saved('label,x,note\n1,2,a\n0,4o,"two\nlines"\n1,3,b'))
