from pathlib import Path

import pytest
import vobject

from toolcrib_messaging import SaveContacto

ADA = {"nombre": "Ada Lovelace", "correo": "ada@example.com", "telefono": "+44 20 7946 0000"}


@pytest.fixture
def save(crib, tmp_path):
    box = crib.toolbox([SaveContacto()], root=tmp_path)
    return lambda **changes: box.call("save_contact", {**ADA, **changes})


def test_it_writes_a_vcard(save, tmp_path):
    path = Path(save().data["path"])
    assert list((tmp_path / "contacts").iterdir()) == [path] and path.suffix == ".vcf"
    lines = path.read_bytes().decode().split("\r\n")
    assert (lines[:2], lines[-2:]) == (["BEGIN:VCARD", "VERSION:3.0"], ["END:VCARD", ""])
    assert {line for line in lines[2:-2] if not line.startswith("UID:")} == {
        "FN:Ada Lovelace",
        "N:Lovelace;Ada;;;",
        "EMAIL:ada@example.com",
        "TEL:+44 20 7946 0000",
    }


@pytest.mark.parametrize(
    "name", ["Núñez, José; Jr.", "東京" * 100, "../../a\\nb", "END:VCARD", "🐕"]
)
def test_any_name_comes_back(save, tmp_path, name):
    path = Path(save(nombre=name, correo="").data["path"])
    [card] = vobject.readComponents(path.read_text(encoding="utf-8"))
    assert card.fn.value == name and "email" not in card.contents
    assert path.parent == tmp_path / "contacts"
    assert all(len(line) <= 75 for line in path.read_bytes().splitlines())


def test_nothing_is_replaced_or_saved_twice(save, tmp_path):
    path = Path(save().data["path"])
    path.write_text("edited by its owner")
    assert save().data == {"path": str(path), "created": False}
    assert save(telefono="555 0100").data["created"]
    assert path.read_text() == "edited by its owner" and len(list(path.parent.iterdir())) == 2


def test_bad_details_save_nothing(save, tmp_path):
    for changes in (
        {"nombre": " "},
        {"nombre": "Ada\nTEL:1"},
        {"telefono": "1\rEMAIL:eve@example.com"},
        {"telefono": "unknown"},
        {"correo": "ada"},
        {"correo": "", "telefono": ""},
    ):
        assert save(**changes).error.kind == "invalid_arguments", changes
    assert list(tmp_path.iterdir()) == []


def test_the_default_folder_stays_in_root(save, tmp_path, tmp_path_factory):
    (tmp_path / "contacts").symlink_to(tmp_path_factory.mktemp("outside"))
    assert save().error.kind == "denied"


def test_the_user_may_choose_the_folder(crib, tmp_path):
    (tmp_path / "root").mkdir()
    (tmp_path / "file").touch()

    def save(folder):
        settings = {"save_contact": {"directory": str(tmp_path / folder)}}
        box = crib.toolbox(["save_contact"], root=tmp_path / "root", settings=settings)
        return box.call("save_contact", ADA)

    assert Path(save("book").data["path"]).parent == tmp_path / "book"
    assert "was not saved" in save("file").error.message


def test_a_bad_address_is_refused_before_approval_and_no_list_is_advised(crib, tmp_path):
    box = crib.toolbox(["save_contact"], root=tmp_path, mode="ask")
    message = box.call("save_contact", {**ADA, "correo": "ada"}).error.message
    assert "not one email address" in message and "list" not in message
    assert not box.pending
