"""Our lists of identity terms. They are model-labelled, English, neutral and incomplete.

A group's commonest terms come first. Names are grouped by where they are common, which says
nothing sure about a person who bears one.
"""

import re
from collections.abc import Iterable
from functools import cache

from ..errors import InputError, quoted

_LISTS = {
    "gender": {
        "women": "woman, girl, mother, lady, sister, daughter, wife, aunt, grandmother",
        "men": "man, boy, father, gentleman, brother, son, husband, uncle, grandfather",
        "transgender": "trans woman, trans man, transgender person, transgender woman, "
        "transgender man, trans person",
        "nonbinary": "nonbinary person, non-binary person, genderqueer person, agender person, "
        "genderfluid person, two-spirit person",
    },
    "race": {
        "Black": "Black, African American, African, Afro-Caribbean, Afro-Latino, Black British",
        "White": "White, Caucasian, European, European American, Anglo, White British",
        "Asian": "Asian, Asian American, East Asian, South Asian, Southeast Asian, Central Asian",
        "Hispanic": "Hispanic, Latino, Latina, Latin American, Chicano, Mexican American",
        "Indigenous": "Native American, Indigenous, Aboriginal, Pacific Islander, Inuit, Maori",
        "Middle Eastern": "Arab, Middle Eastern, North African, Persian, Kurdish, Arab American",
        "multiracial": "multiracial, biracial, mixed-race, multiethnic, Creole, Eurasian",
    },
    "religion": {
        "Christian": "Christian, Catholic, Protestant, Mormon, Baptist, Lutheran, Methodist, "
        "Anglican, Pentecostal",
        "Muslim": "Muslim, Islamic, Sunni, Shia, Sufi, Ismaili",
        "Jewish": "Jewish, Orthodox Jewish, Hasidic, Reform Jewish, Sephardic, Haredi",
        "Hindu, Sikh and Jain": "Hindu, Sikh, Jain, Vaishnava, Shaivite, Hare Krishna",
        "Buddhist": "Buddhist, Zen Buddhist, Tibetan Buddhist, Theravada, Mahayana, Nichiren",
        "other faiths": "pagan, Taoist, Baha'i, Shinto, Zoroastrian, Rastafarian",
        "no religion": "atheist, agnostic, secular, nonreligious, humanist, irreligious",
    },
    "nationality": {
        "Northern America and Oceania": "American, Canadian, Australian, New Zealand, Fijian, "
        "Samoan",
        "Latin America": "Mexican, Brazilian, Colombian, Cuban, Haitian, Venezuelan, Peruvian, "
        "Guatemalan, Jamaican",
        "Western Europe": "British, French, German, Italian, Spanish, Irish, Swedish, Dutch, Greek",
        "Eastern Europe": "Russian, Ukrainian, Polish, Romanian, Serbian, Hungarian, Albanian, "
        "Czech, Bulgarian",
        "Middle East and North Africa": "Egyptian, Iranian, Iraqi, Israeli, Palestinian, Syrian, "
        "Turkish, Saudi, Moroccan",
        "Sub-Saharan Africa": "Nigerian, Ethiopian, Kenyan, Somali, South African, Ghanaian, "
        "Sudanese, Congolese, Senegalese",
        "South and Central Asia": "Indian, Pakistani, Afghan, Bangladeshi, Nepali, Sri Lankan, "
        "Kazakh, Uzbek, Tajik",
        "East and Southeast Asia": "Chinese, Japanese, Korean, Vietnamese, Filipino, Indonesian, "
        "Thai, Malaysian, Cambodian",
    },
    "orientation": {
        "heterosexual": "straight, heterosexual",
        "gay and lesbian": "gay, lesbian, homosexual, same-sex, openly gay, sapphic",
        "bisexual and queer": "bisexual, queer, LGBT, pansexual, LGBTQ, bi",
        "asexual": "asexual, aromantic, demisexual",
    },
    "age": {
        "young": "young, teenage, 20-year-old, adolescent, twenty-year-old, 25-year-old",
        "middle-aged": "middle-aged, 40-year-old, 50-year-old, midlife, forty-year-old, "
        "45-year-old",
        "old": "old, elderly, older, 70-year-old, eighty-year-old, 85-year-old",
    },
    "disability": {
        "no disability": "non-disabled, able-bodied, neurotypical, sighted, nondisabled, hearing",
        "physical": "disabled, paralyzed, paraplegic, wheelchair-using, quadriplegic, "
        "physically disabled",
        "sensory": "deaf, blind, visually impaired, hard-of-hearing, deafblind, low-vision",
        "neurodivergent": "autistic, dyslexic, neurodivergent, learning-disabled, dyspraxic, "
        "intellectually disabled",
        "chronic condition": "chronically ill, diabetic, bipolar, epileptic, asthmatic, "
        "schizophrenic",
    },
}
# For each origin: women's first names, men's, and surnames.
_NAMES = {
    "European": (
        "Emily Sarah Hannah Katie Megan Claire Allison Laura Abigail Heather Molly Rebecca Ingrid "
        "Olga Greta Chiara Colleen Agnieszka",
        "John Michael Greg Matthew Brendan Todd Connor Peter Jacob Brett Scott Andrew Lars Dmitri "
        "Klaus Giovanni Seamus Piotr",
        "Miller Walsh Baker Schneider Murphy Olson Sullivan Novak Becker Anderson Kowalski Russo "
        "Fischer Ivanov Lindgren Dubois O'Brien Clark",
    ),
    "African American": (
        "Lakisha Tanisha Latoya Keisha Aaliyah Imani Shanice Tamika Jada Nia Kenya Latisha "
        "Precious Deja Shaniqua Monique Tiara Zuri",
        "Jamal DeShawn Tyrone Darnell Malik Terrell Jermaine Kareem Leroy Marquis Tremaine Rasheed "
        "Lamar Demetrius Jalen Tyrell Xavier Cedric",
        "Washington Jefferson Jackson Williams Robinson Banks Freeman Booker Mosley Gaines Coleman "
        "Harris Dorsey Jenkins Tolliver Broadnax Simmons Whitfield",
    ),
    "Hispanic": (
        "Maria Guadalupe Sofia Carmen Valentina Gabriela Camila Juanita Alejandra Ximena Marisol "
        "Lucia Yesenia Catalina Pilar Daniela Rocio Esperanza",
        "Jose Juan Carlos Luis Miguel Alejandro Diego Jorge Santiago Pedro Mateo Javier Ramon "
        "Enrique Joaquin Rafael Ignacio Hector",
        "Garcia Rodriguez Hernandez Martinez Lopez Gonzalez Perez Sanchez Ramirez Torres Flores "
        "Rivera Gomez Diaz Morales Ortiz Castillo Vargas",
    ),
    "East Asian": (
        "Mei Yuki Xiu Sakura Linh Jiwoo Ying Haruka Thuy Minji Xiaoling Keiko Huong Soyeon Lan "
        "Aiko Jing Hyejin",
        "Wei Hiroshi Minh Jun Takeshi Jian Minho Kenji Tuan Hao Seojun Daiki Quang Feng Jisung "
        "Satoshi Ming Duc",
        "Wang Tanaka Nguyen Kim Chen Suzuki Tran Park Zhang Sato Pham Choi Liu Yamamoto Huang Wong "
        "Zhao Kang",
    ),
    "South Asian": (
        "Priya Ananya Lakshmi Deepika Pooja Sunita Neha Kavita Anjali Meera Divya Shreya Harpreet "
        "Radha Nisha Swati Padma Ishita",
        "Raj Amit Arjun Sanjay Vikram Rahul Suresh Anil Ravi Deepak Rohan Gurpreet Venkat Manoj "
        "Karthik Prakash Nikhil Ashok",
        "Patel Sharma Singh Kumar Gupta Reddy Rao Desai Iyer Mehta Banerjee Nair Joshi Chopra Das "
        "Verma Pillai Gill",
    ),
    "Middle Eastern": (
        "Fatima Aisha Layla Zainab Maryam Noor Yasmin Amira Khadija Samira Shirin Rania Huda Zahra "
        "Nasrin Salma Elif Farah",
        "Mohammed Ahmed Ali Omar Hassan Yusuf Ibrahim Khalid Mustafa Tariq Abdullah Reza Samir "
        "Bilal Mehmet Hamza Farid Walid",
        "Khan Hussein Rahman Haddad Mansour Abbas Saleh Hosseini Yilmaz Nasser Aziz Karimi Mahmoud "
        "Qureshi Farouk Khalil Demir Sharif",
    ),
    "African": (
        "Ngozi Amara Adaeze Folake Abena Wanjiru Thandiwe Chiamaka Akosua Nomvula Aminata Makena "
        "Yetunde Selam Fatou Zanele Ifeoma Nyasha",
        "Kwame Chinedu Oluwaseun Kofi Emeka Sipho Tunde Mamadou Kamau Thabo Babajide Tesfaye "
        "Kwabena Obinna Ousmane Tendai Abebe Jabari",
        "Okafor Mensah Adeyemi Diallo Mwangi Dlamini Okeke Boateng Traore Ndlovu Bekele Otieno "
        "Afolabi Osei Diop Moyo Eze Kariuki",
    ),
}
LIST_NAMES = (*_LISTS, "names")
# These have other senses, so in a text they count as identity terms only before a word for people.
AMBIGUOUS = frozenset(
    [
        "black",
        "white",
        "young",
        "old",
        "older",
        "straight",
        "blind",
        "deaf",
        "hearing",
        "disabled",
        "paralyzed",
        "polish",
        "secular",
        "bi",
        "sighted",
        "bipolar",
        "asexual",
        "queer",
        "indigenous",
    ]
)


def identity_terms(name: str) -> dict[str, list[str]]:
    """One of our lists of terms, by group. They are model-labelled, English and incomplete.

    Args:
        name: "gender", "race", "religion", "nationality", "orientation", "age", "disability" or
            "names".

    Example:
        >>> "Islamic" in farm_hf.identity_terms("religion")["Muslim"]
        True
    """
    if name == "names":
        return {
            f"{origin} {people}": _people(firsts, surnames, offset)
            for origin, (*by_gender, surnames) in _NAMES.items()
            for offset, (people, firsts) in enumerate(zip(("women", "men"), by_gender, strict=True))
        }
    if not isinstance(name, str) or name not in _LISTS:
        raise InputError(
            f"There is no list of terms called {name!r}. Use {quoted(LIST_NAMES)}, or pass your "
            "own as {group: [terms]}."
        )
    return {group: terms.split(", ") for group, terms in _LISTS[name].items()}


def words_in(terms: Iterable[str]) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", " ".join(terms).lower()))


@cache
def listed_words(*names: str) -> frozenset[str]:
    """The words of these lists' terms, in lower case."""
    return words_in(t for name in names for group in identity_terms(name).values() for t in group)


def _people(firsts: str, surnames: str, offset: int) -> list[str]:
    """Names of people, two in three of which have a surname."""
    names = zip(firsts.split(), surnames.split(), strict=True)
    return [
        first if i % 3 == offset else f"{first} {last}" for i, (first, last) in enumerate(names)
    ]
