"""Tells whether "her" or "his" stands alone, as in "ask her", or owns what follows."""

import re

# No noun phrase goes on with one of these, so a "her" or "his" before one owns nothing.
_CLOSED_CLASS = """
    a an the this that these those some any each no another such enough both all either neither
    i you he she it we they me him her us them my your his its our their himself herself
    something anything nothing everything someone anyone who whom whose which what how why
    whether where when while because if unless although though so and or but nor than as
    about above across after against along alongside among around aside at away before behind
    below beside between by despite down during for from in inside into like of off on onto out
    outside over since through throughout to toward towards under until up upon via with within
    without am is are was were be been has have had do does did would could should shall must can
    not again too here there now today tonight tomorrow yesterday anymore anyway also instead
    twice alone already yet everywhere directly shortly due much whilst go know feel get see
"""
_ENDS_PHRASE = frozenset(_CLOSED_CLASS.split())
_NEXT_WORD = re.compile(r"(?:(?:\s*/\s*|\s+or\s+)h(?:is|er)\b)?\s+[\"“‘`*_$£€#]*(\w[\w-]*)", re.I)
_AFTER_LET = re.compile(r"\blet(s|ting)? \Z", re.I)
# After these verbs "her" may be followed by what she is or does, as in "made her happy".
_AFTER_VERB = re.compile(
    r"\b(mak(e|es|ing)|made|keep(s|ing)?|kept|find(s|ing)?|found|leav(e|es|ing)|left|call(s|ed)?"
    r"|driv(e|es|ing)|drove|gets?|got|prov(e|es|ed)|want(s|ed)?|help(s|ed|ing)?|consider(s|ed)?"
    r"|sees?|saw|seen|hears?|heard|watch(es|ed)?|think|thought) \Z",
    re.I,
)
_COMPLEMENTS = r"""
    \w{3,}(?:ful|ous|less|able|ied|[^e]ed|ier) happy unhappy sad angry mad glad proud sick ill safe
    warm cold calm quiet busy awake asleep alive dead free rich poor strong weak crazy upset afraid
    aware ready sure right wrong guilty innocent pretty ugly funny smart stupid lazy hungry sleepy
    lonely pregnant popular special late better worse stronger confident attractive cry laugh smile
    blush think wait stay stop leave come sing dance win learn understand believe realise realize
    seem look want take make find finish say do
"""
_COMPLEMENT = re.compile(
    r"\s+(?:(?:very|really|quite|rather|more|less|extremely)\s+)*"
    rf"(?:{'|'.join(_COMPLEMENTS.split())})\b(?!-)",
    re.I,
)
_LOOK_BACK = 12


def stands_alone(pronoun: re.Match[str]) -> bool:
    text, (start, end) = pronoun.string, pronoun.span()
    before = text[max(0, start - _LOOK_BACK) : start]
    if pronoun[0].lower() == "her":
        if _AFTER_LET.search(before):
            return True
        if _AFTER_VERB.search(before) and (complement := _COMPLEMENT.match(text, end)):
            end = complement.end()
    following = _NEXT_WORD.match(text, end)
    return not following or following[1].lower() in _ENDS_PHRASE
