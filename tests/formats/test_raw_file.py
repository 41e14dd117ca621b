import pytest

from pi_mmdet import InputError
from pi_mmdet.io.raw_file import decode_text

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-32"]
LATIN_NAMES = [
    "Al",
    "Zoë",
    "José",
    "Ångström",
    "Šárka",
    "Œuvre",
    "Muñoz",
    "Conceição",
    "5 à 10",
    "l\u2019été",
    "€5",
    "5°",
    "½",
]
OTHER_NAMES = ["Łukasz", "Nguyễn", "张伟", "Иван", "★★★", "≥65"]


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
def test_short_tables_with_one_accented_name_are_decoded(encoding):
    for name in LATIN_NAMES + (OTHER_NAMES if encoding in UNICODE else []):
        # Both an odd and an even length, since an even number of bytes is nearly always valid UTF-16.
        for text in (f"a;b\n1;{name}", f"a;b\n1;{name}\n", f"image,voter\r\na,{name}\r\n", f'[{{"name":"{name}"}}]'):
            assert decode_text(text.encode(encoding), "t") == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accent_at_the_end_of_a_large_file_is_decoded(encoding):
    assert decode_text(("a,b\n" * 3_000_000 + "café").encode(encoding), "t")[-3:] == "afé"


@pytest.mark.parametrize(
    ("encoding", "groups"),
    [
        ("cp932", ["男性 女性", "昼 夜", "こども おとな", "東京 大阪"]),
        ("gbk", ["男 女", "成人 儿童"]),
        ("big5", ["男性 女性", "台北 高雄"]),
        ("cp949", ["남성 여성"]),
        ("cp1251", ["м ж", "день ночь"]),
        ("utf-16-le", ["day night"]),
    ],
)
def test_other_encodings_are_refused_and_never_garbled(encoding, groups):
    for first, second in map(str.split, groups):
        for filler in ("", "c.jpg,other\r\n" * 500):
            with pytest.raises(InputError, match="encoding.*save it as UTF-8"):
                decode_text(f"image,group\r\n{filler}a.jpg,{first}\r\nb.jpg,{second}\r\n".encode(encoding), "t")


@pytest.mark.parametrize("data", ["a,b\n".encode("utf-8-sig") + b"1,\xe9", "a,b\n".encode("utf-16")[:-1]])
def test_text_that_contradicts_its_byte_order_mark_is_refused(data):
    with pytest.raises(InputError, match="save it as UTF-8"):
        decode_text(data, "t")
