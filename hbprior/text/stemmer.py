"""Porter's (1980) stemmer, with the amendments that NLTK makes by default.

Saved vocabularies hold these stems, so they may never change. NLTK's own stemmer is the oracle in
the tests; importing it here would load scikit-learn for every prediction.
"""

from functools import lru_cache

_IRREGULAR = {
    **{word: word for word in ("sky", "news", "howe", "proceed", "exceed", "succeed")},
    **{word + end: word for word in ("inning", "outing", "canning") for end in ("", "s")},
    **{"skies": "sky", "dying": "die", "lying": "lie", "tying": "tie"},
}


def _rules(listed: str) -> dict[str, str]:
    return {old: new for old, _, new in (rule.partition(">") for rule in listed.split())}


_STEP_2 = _rules(
    "ational>ate tional>tion enci>ence anci>ance izer>ize bli>ble alli>al entli>ent eli>e "
    "ousli>ous ization>ize ation>ate ator>ate alism>al iveness>ive fulness>ful ousness>ous "
    "aliti>al iviti>ive biliti>ble fulli>ful"
)
_STEP_3 = _rules("icate>ic ative alize>al iciti>ic ical>ic ful ness")
_STEP_4 = _rules("al ance ence er ic able ible ant ement ment ent ou ism ate iti ous ive ize")


@lru_cache(maxsize=500_000)
def stem(word: str) -> str:
    if word in _IRREGULAR or len(word) <= 2:
        return _IRREGULAR.get(word, word)
    word = _without_verb_ending(_singular(word))
    if word.endswith("y") and len(word) > 2 and _shape(word)[-2] == "c":
        word = word[:-1] + "i"
    word = _replaced(_with_single_suffix(word), _STEP_3, least=1)
    if word.endswith(("sion", "tion")):
        return _tidied(_replaced(word, {"ion": ""}, least=2))
    return _tidied(_replaced(word, _STEP_4, least=2))


def _shape(word: str) -> str:
    """A "v" for each vowel and a "c" for each consonant. After a consonant, y is a vowel."""
    shape = ""
    for letter in word:
        shape += "v" if letter in "aeiou" or (letter == "y" and shape.endswith("c")) else "c"
    return shape


def _measure(word: str) -> int:
    return _shape(word).count("vc")


def _is_short(word: str) -> bool:
    return _shape(word) == "vc" or (_shape(word).endswith("cvc") and word[-1] not in "wxy")


def _replaced(word: str, rules: dict[str, str], least: int) -> str:
    """Only the first suffix that matches is tried."""
    for old, new in rules.items():
        if word.endswith(old):
            return root + new if _measure(root := word.removesuffix(old)) >= least else word
    return word


def _singular(word: str) -> str:
    if word.endswith("ies") and len(word) == 4:
        return word[:-1]
    return _replaced(word, {"sses": "ss", "ies": "i", "ss": "ss", "s": ""}, least=0)


def _without_verb_ending(word: str) -> str:
    if word.endswith("ied"):
        return word[:-1] if len(word) == 4 else word[:-2]
    if word.endswith("eed"):
        return word[:-1] if _measure(word[:-3]) else word
    root = word[:-2] if word.endswith("ed") else word.removesuffix("ing")
    if root == word or "v" not in _shape(root):
        return word
    if root.endswith(("at", "bl", "iz")):
        return root + "e"
    if root[-2:] == 2 * root[-1] and _shape(root).endswith("c"):
        return root if root[-1] in "lsz" else root[:-1]
    return root + "e" if _measure(root) == 1 and _is_short(root) else root


def _with_single_suffix(word: str) -> str:
    if word.endswith("alli") and _measure(word[:-4]):
        return _with_single_suffix(word[:-2])
    if word.endswith("logi") and _measure(word[:-3]):
        return word[:-1]
    return _replaced(word, _STEP_2, least=1)


def _tidied(word: str) -> str:
    if word.endswith("e") and _measure(root := word[:-1]) > _is_short(root):
        word = root
    return word[:-1] if word.endswith("ll") and _measure(word[:-1]) > 1 else word
