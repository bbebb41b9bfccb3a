import re

import pandas as pd
import pytest

from farm_hf import FaRMWarning, InputError, swap_words
from farm_hf.io.pairs import read_pairs


@pytest.mark.parametrize(
    ("text", "twin"),
    [
        ("He's a KING; she'd be Queen.", "She's a QUEEN; he'd be King."),
        ("Men, wives and the ladies' actresses", "Women, husbands and the gentlemen's actors"),
        (
            "I saw her. I saw her dog, and gave her a bone",
            "I saw him. I saw his dog, and gave him a bone",
        ),
        ("It is his, not his sister's", "It is hers, not her brother's"),
        ("his or her in-laws", "her or his in-laws"),
        ("Mr. Li met Ms Ng", "Ms. Li met Mr Ng"),
        ("The human theme took 10 ms in MS Word", "The human theme took 10 ms in MS Word"),
        ("", ""),
    ],
)
def test_gender_twins_go_both_ways(text, twin):
    assert swap_words([text, twin]) == [twin, text]


@pytest.mark.parametrize(
    ("pairs", "text", "twin"),
    [
        ({"Christian": "atheist"}, "Christians met a Christian", "Atheists met an atheist"),
        ([("new york", "lagos"), ("new", "old")], "new\nyork is new", "lagos is old"),
        ([("new", "old"), ("news", "news")], "old news", "new news"),
        ([("c++", "r")], "c++ or cc", "r or cc"),
        ([("नर", "नारी")], "नर और नरेश, किनर", "नारी और नरेश, किनर"),
        ([("그", "그녀")], "그 그림", "그녀 그림"),
        ([("O'Neil", "Okafor")], "Ask O’Neil or O'Neil.", "Ask Okafor or Okafor."),
        ([("fils", "fille")], "filles", "filles"),
        ([("garçon", "fille")], "Il a une fille et deux filles", "Il a une garçon et deux filles"),
        ([("Iraqi", "European")], "An Iraqi met a European.", "A European met an Iraqi."),
        ([("wins", "opens")], "Plan A wins", "Plan A opens"),
        ([("père", "mère")], "Pe\u0300re", "Mère"),
        ([("his", "her")], "I saw her.", "I saw his."),
    ],
)
def test_the_users_pairs(pairs, text, twin):
    assert swap_words([text], pairs) == [twin]


@pytest.mark.parametrize(
    ("texts", "pairs", "message"),
    [
        ("he", "gender", "list of texts"),
        (["he", None], "gender", "Text 1 is None"),
        (["he"], "race", "no list of pairs called 'race'"),
        (["he"], ("he", "she"), "two words"),
        (["he"], [("he", " ")], "two words"),
        (["he"], [], "no pairs"),
    ],
)
def test_bad_input_is_named(texts, pairs, message):
    with pytest.raises(InputError, match=message):
        swap_words(texts, pairs)


def test_a_script_without_spaces_gets_a_warning_and_a_way_to_protect_words():
    with pytest.warns(FaRMWarning, match="inside longer words"):
        assert swap_words(["他弹吉他"], [("他", "她"), ("吉他", "吉他")]) == ["她弹吉他"]


def test_the_senses_of_her_are_those_of_real_text(shared):
    """Where a writer put "him" or "his", the sense that "her" would have is known."""
    texts = list(pd.read_csv(shared / "gap/gap.csv")["text"])
    hidden = [re.sub(r"\bhi[ms]\b", "her", re.sub(r"\b(hers?)\b", "my", t)) for t in texts]
    true, guessed = (
        re.findall(r"\bhi[ms]\b", " ".join(part)) for part in (texts, swap_words(hidden))
    )
    right = pd.Series(true).eq(pd.Series(guessed)).groupby(true).mean()
    assert len(true) == len(guessed) and right["his"] > 0.98 and right["him"] > 0.85


def test_the_gender_list_agrees_with_a_published_one(shared):
    listed = pd.read_csv(shared / "wordlists/gender_pairs.csv").query("list == 'definitional'")
    listed = listed[~listed["word1"].isin(["mary", "her"])]
    assert swap_words(listed["word1"]) == list(listed["word2"])


@pytest.mark.parametrize(
    "content",
    [
        b"church,mosque\nnew york,lagos\n",
        "# places\r\nchurch;mosque;x\r\n;;\r\nnew york\tlagos".encode("utf-16"),
        b'[["church", "mosque"],\n ["new york", "lagos"]]',
        b'{"church": "mosque", "new york": "lagos"}',
        b'[{"a": "church", "b": "mosque"}, {"a": "new york", "b": "lagos"}]',
        b",a,b\n0,church,mosque\n1,new york,lagos\n",
        b"1\tchurch\tmosque\n2\tnew york\tlagos\n",
        '\ufeffchurch mosque\n\n"new york", "lagos"\n'.encode(),
    ],
)
def test_a_file_of_pairs(tmp_path, content):
    (tmp_path / "pairs.csv").write_bytes(content)
    assert read_pairs(str(tmp_path / "pairs.csv")) == [("church", "mosque"), ("new york", "lagos")]


def test_a_bad_file_of_pairs_is_named(tmp_path):
    assert read_pairs("gender") == "gender"
    with pytest.raises(InputError, match="no file"):
        read_pairs(tmp_path / "p.txt")
    (tmp_path / "p.txt").write_text("a,b\nnew york lagos\n")
    with pytest.raises(InputError, match="line 2"):
        read_pairs(tmp_path / "p.txt")


@pytest.mark.parametrize(
    ("text", "twin"),
    [
        ("It made her happy.", "It made him happy."),
        ("That kept her very busy all day", "That kept him very busy all day"),
        ("I saw her laugh", "I saw him laugh"),
        ("It made her happy face shine", "It made his happy face shine"),
        ("I made her bed and found her table.", "I made his bed and found his table."),
        ("Mail a@he.org, he said", "Mail a@he.org, she said"),
        ("See https://example.org/he/ or @he", "See https://example.org/he/ or @he"),
        ("Spider-Man and his ex-wife", "Spider-Man and her ex-husband"),
    ],
)
def test_objects_addresses_and_compound_names(text, twin):
    assert swap_words([text]) == [twin]


def test_a_compound_is_swapped_whole_or_left():
    texts = ["An Asian-American", "An Anti-Asian post"]
    assert swap_words(texts, [("Asian", "Black")]) == [texts[0], "An Anti-Black post"]
    assert swap_words(texts[:1], [("Asian American", "Latino")]) == ["A Latino"]
