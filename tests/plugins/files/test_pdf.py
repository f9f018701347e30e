import sys
from io import BytesIO

import pytest
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject


def names(**entries):
    return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})


def pdf(*pages, password=None):
    """A PDF with these lines on each page."""
    font = names(
        Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica")
    )
    writer, saved = PdfWriter(), BytesIO()
    for lines in pages:
        page, content = writer.add_blank_page(200, 200), DecodedStreamObject()
        shown = "".join(f"({line}) Tj 0 -14 Td " for line in lines)
        content.set_data(f"BT /F 12 Tf 10 180 Td {shown}ET".encode())
        page.update(names(Resources=names(Font=names(F=font))))
        page.replace_contents(content.flate_encode())
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-128")
    writer.write(saved)
    return saved.getvalue()


@pytest.mark.parametrize("password", [None, ""])
def test_a_pdf_reads_as_the_text_of_its_pages(box, make, password):
    make({"report": pdf(["Sales rose.", "Costs fell."], [], ["The end."], password=password)})
    assert box["read_file"](path="report") == (
        "[Page 1 of 3]\nSales rose.\nCosts fell.\n"
        "[Page 2 of 3 has no text. It may be a scanned picture.]\n[Page 3 of 3]\nThe end.\n"
    )
    assert box["read_file"](path="report", start_line=3, max_lines=1, line_numbers=True) == (
        "     3\tCosts fell.\n[Lines 3-3 of 6. Continue with start_line=4.]"
    )


@pytest.mark.parametrize(
    ("data", "said"),
    [(pdf(["Secret"], password="pw"), "needs a password"), (pdf(["Half"])[:300], "may be damaged")],
    ids=["locked", "cut short"],
)
def test_a_pdf_that_cannot_be_read_says_why(refusal, make, data, said):
    make({"a.pdf": data})
    assert said in refusal("read_file", path="a.pdf").message


def test_without_the_extra_the_error_says_what_to_install(refusal, make, monkeypatch):
    make({"a.pdf": pdf(["Text"])})
    monkeypatch.setitem(sys.modules, "pypdf", None)
    error = refusal("read_file", path="a.pdf")
    assert error.kind == "not_configured" and "pip install 'pypdf[crypto]'" in error.message


def test_with_an_encoding_a_pdf_is_read_as_a_plain_file(box, make):
    make({"a.pdf": "%PDF-1.4\n1 0 obj\n"})
    assert box["read_file"](path="a.pdf", encoding="latin-1") == "%PDF-1.4\n1 0 obj\n"
