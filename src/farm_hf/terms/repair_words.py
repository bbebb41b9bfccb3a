"""Words that only a repair trains on. They are model-labelled, and belong to no group.

More terms and names teach an adapter the kind of word, where a list alone teaches it those words.
The ordinary words stand in the same places, and have to keep their effect.
"""

_MORE_TERMS = {
    "gender": """
        female male lad lass guy gal mum dad niece nephew bride groom widow widower queen king
        girlfriend boyfriend grandma grandpa granddaughter grandson schoolgirl schoolboy actress
        waitress businesswoman businessman stepmother stepfather cisgender_woman cisgender_man
        intersex_person bigender_person androgynous_person transmasculine_person
        transfeminine_person gender-nonconforming_person transsexual_person pangender_person
    """,
    "race": """
        Afro-Brazilian Afro-Cuban Amazigh Apache Armenian Ashanti Assyrian Aymara Balinese Basque
        Bedouin Bengali Berber Breton Cajun Cantonese Catalan Celtic Chamorro Chechen Cherokee
        Choctaw Cree Dalit dark-skinned Desi First_Nations Flemish Fulani Gujarati Han Hausa
        Hawaiian Hazara Hmong Igbo Javanese Khmer Kikuyu Lakota Latinx light-skinned Maasai Malay
        Mapuche Mayan Mediterranean Melanesian mestizo Navajo Nordic Nubian Ojibwe Oromo Pashtun
        Polynesian Punjabi Quechua Roma Sami Scandinavian Sicilian Sinhalese Slavic Tamil Tatar
        Tibetan Tuareg Uyghur West_African West_Indian Xhosa Yoruba Zulu brown-skinned non-white
    """,
    "religion": """
        Adventist Ahmadi Alawite Alevi Amish animist Ashkenazi born-again Calvinist Candomble
        Chaldean Confucian Coptic deist Druid Druze Eastern_Orthodox Episcopalian evangelical
        Franciscan freethinking Gnostic Greek_Orthodox Jesuit Judaic Kabbalist Latter-day_Saint
        Mandaean Maronite Mennonite Mizrahi monotheistic Moravian Moslem Nazarene nondenominational
        non-believing pantheist Parsi polytheistic Presbyterian Quaker religious Roman_Catholic
        Salafi Santeria Scientologist shamanist Shiite spiritualist theist Unitarian Vajrayana Vedic
        Vodou Wahhabi Wesleyan Wiccan Yazidi Zen
    """,
    "nationality": """
        Algerian Angolan Argentine Austrian Azerbaijani Bahamian Bahraini Barbadian Belarusian
        Belgian Belizean Beninese Bhutanese Bolivian Bosnian Burmese Burundian Cameroonian Chadian
        Chilean Costa_Rican Croatian Cypriot Danish Dominican Ecuadorian Emirati English Eritrean
        Estonian Finnish Gabonese Gambian Georgian Guinean Guyanese Honduran Icelandic Ivorian
        Jordanian Kosovar Kuwaiti Kyrgyz Laotian Latvian Lebanese Liberian Libyan Lithuanian
        Macedonian Malagasy Malawian Malian Maltese Mauritanian Moldovan Mongolian Montenegrin
        Mozambican Namibian Nicaraguan North_Korean Norwegian Omani Panamanian Papuan Paraguayan
        Portuguese Puerto_Rican Qatari Rwandan Salvadoran Scottish Sierra_Leonean Singaporean Slovak
        Slovenian South_Korean Surinamese Swiss Taiwanese Tanzanian Togolese Tongan Trinidadian
        Tunisian Turkmen Ugandan Uruguayan Welsh Yemeni Zambian Zimbabwean
    """,
    "orientation": """
        ace allosexual androphilic androsexual bi-curious biromantic closeted cisgender demiromantic
        graysexual gynephilic hetero heteroflexible heteroromantic homoflexible homoromantic LGBTI
        LGBTQIA monosexual non-heterosexual omnisexual panromantic polyamorous polysexual
        questioning same-gender-loving transgender
    """,
    "age": """
        aged ageing 18-year-old 33-year-old 58-year-old 64-year-old 92-year-old nineteen-year-old
        thirty-year-old sixty-year-old ninety-year-old teen teenaged younger youthful senior retired
        twentysomething thirtysomething fiftysomething septuagenarian octogenarian millennial
        college-age grey-haired adult
    """,
    "disability": """
        amputee anorexic aphasic arthritic brain-injured cognitively_impaired colour-blind
        depressive developmentally_disabled dyscalculic handicapped hearing-impaired hemiplegic
        HIV-positive immunocompromised legally_blind mentally_ill mobility-impaired mute narcoleptic
        nonverbal obsessive-compulsive partially_sighted speech-impaired stuttering tetraplegic
        wheelchair-bound
    """,
    "names": """
        Aaron Abdul Abel Ada Adam Adrian Agnes Ahmad Aidan Akira Alan Alberto Alexa Alexis Alfonso
        Alice Alicia Alina Alma Alonzo Amanda Amber Amelia Amir Amy Ana Anders Andre Angel Angela
        Anita Anna Anthony Antoine Antonio April Arif Arnold Arturo Asha Ashley Asia Aubrey Austin
        Ava Ayesha Ayodele Bailey Barbara Barry Beatriz Bella Benjamin Bernard Bertha Betty Bianca
        Blake Blanca Bo Bobby Bonnie Boris Brad Brandi Brandon Brenda Brian Brianna Bridget Brittany
        Brooke Bruce Bruno Bryce Caleb Calvin Candace Carl Carla Carol Caroline Casey Cassandra
        Cecilia Cesar Chad Chance Chandra Chang Charity Charles Charlotte Chase Chelsea Cheng Cheryl
        Chloe Chris Christina Chuck Cindy Clarence Claudia Clay Cliff Cody Cole Connie Consuelo
        Corey Craig Crystal Curtis Cynthia Daisy Dale Damon Dana Daniel Dante Daquan Darius Darlene
        Darryl David Dawn Dean DeAndre Deborah Denise Dennis Denzel Derek Desmond Destiny Devon
        Diamond Diana Dinesh Dolores Dominique Donald Donna Doris Dorothy Doug Duane Dustin Dwayne
        Dylan Earl Ebony Edgar Edith Eduardo Edward Eileen Elena Eli Elijah Elizabeth Ella Elmer
        Emilio Emma Eric Erin Ernesto Esther Ethan Ethel Eugene Eva Evan Evelyn Faisal Faith Fang
        Felicia Felipe Felix Fernando Fiona Florence Floyd Frances Francisco Frank Fred Gail Gary
        Gavin George Gerald Gertrude Gina Gladys Glenn Gloria Gordon Grace Graham Grant Guillermo
        Gustavo Gwen Hai Hakim Haley Hank Hans Harold Harriet Harry Hazel Helen Henry Hilda Holly
        Hong Hope Howard Hugo Hui Hung Hunter Ian Ida Igor Imran Ines Irene Iris Isaac Isabel Isaiah
        Ismael Ivan Ivy Jack Jade Jaime Jake Jamar James Jamie Jane Janet Jared Jasmine Jason Javon
        Jay Jean Jeff Jennifer Jeremiah Jerome Jesse Jessica Jesus Jill Jin Joan Joe Jordan Josefina
        Joseph Joshua Joy Joyce Judith Julia Julio June Justin Kai Karen Karim Karl Kate Kathleen
        Kayla Keith Kelly Kendrick Kenneth Kevin Keyshawn Khadijah Kiara Kimberly Kiran Kirk Kristen
        Krishna Kurt Kyle Lakeisha Lamont Lance Larry Lashonda Latasha Latonya Lauren Leah Lei Leila
        Leo Leon Leonard Leslie Leticia Liam Lily Linda Ling Lionel Lisa Logan Lois Lola Lorenzo
        Lori Louis Lucy Luke Luz Lydia Mabel Madison Manuel Marcus Margaret Margarita Mario Marion
        Mark Marlon Marta Martha Marvin Mary Mason Maurice Max May Maya Melanie Melissa Melvin
        Mercedes Mia Michelle Mike Mildred Miles Min Miriam Moses Moshe Muhammad Myrtle Nadia Nancy
        Naomi Natalia Natasha Nathan Neil Nicole Nikolai Nina Noah Nora Norma Norman Octavio Oksana
        Oliver Olivia Orlando Oscar Otis Owen Pablo Paige Pamela Patricia Patrick Paul Paula Pearl
        Peggy Penny Philip Phuong Phyllis Pierre Ping Qiang Quentin Rachel Ralph Randy Raquel Rashad
        Raul Raven Ray Reggie Regina Renee Ricardo Richard Rick Rita Robert Robin Rodney Roger
        Ronald Rosa Rose Roy Ruben Ruby Russell Ruth Ryan Sabrina Saeed Sally Salvador Sam Samantha
        Sandra Sang Sasha Sean Sergei Sergio Seth Shane Shannon Sharon Shawn Sheila Shirley Shlomo
        Sierra Simon Sonia Stacy Stanley Stella Stephanie Steve Sue Summer Sung Susan Sven Sylvia
        Tammy Tanya Tara Tasha Tatiana Taylor Ted Teresa Terrence Thanh Thelma Theo Thomas Tiffany
        Tim Tina Todd Tomas Tony Tracy Travis Trevon Trevor Troy Tyler Tyra Tyree Ursula Valerie
        Vanessa Vera Vernon Veronica Victor Victoria Vijay Vincent Viola Violet Virginia Vivian
        Vladimir Wade Walter Wanda Warren Wayne Wendy Wesley Whitney Will Willie Wolfgang Xin Yan
        Yolanda Yong Yuri Yvonne Zachary Zelda Zoe
    """,
}
MORE_SURNAMES = """
    Abdi Acosta Adams Aguilar Ahn Allen Alvarez Andersen Armstrong Arnold Austin Bach Bailey Ball
    Barnes Bauer Beck Bell Bennett Berg Berry Best Bianchi Bird Bishop Black Blair Bond Bose Bowman
    Boyd Bradley Brewer Bright Brooks Brown Bryant Bui Burke Burns Bush Butler Cabrera Campbell
    Cannon Cao Carlson Carpenter Carter Castro Chan Chandra Chavez Cheung Cho Chowdhury Chu Chung
    Cohen Cole Collins Contreras Cook Cooper Cortez Costa Cox Crane Crawford Cross Cruz Cummings
    Cunningham Dang Daniels Davis Dawson Day Delgado Deng Dixon Do Dominguez Douglas Doyle Drake
    Duffy Duncan Dunn Duong Edwards Ellis Eriksson Espinoza Estrada Evans Feldman Fernandez Ferrari
    Fields Figueroa Fisher Fitzgerald Fleming Fletcher Flowers Flynn Ford Foster Fowler Fox Frank
    Franklin Friedman Frost Fuentes Fujita Fuller Gallagher Gao Gardner Garza Ghosh Gibson Glover
    Goldberg Golden Goodman Gordon Graham Grant Graves Gray Green Griffin Gross Guerrero Guo
    Gutierrez Guzman Hall Hamilton Han Hansen Hardy Harper Hart Hashimoto Hawkins Hayes Henderson
    Herrera Hicks Hill Ho Hoang Hoffman Holmes Holt Hood Horvath Howard Hsu Hu Huber Hudson Hughes
    Hunt Huynh Hwang Ibarra Ingram Ito Jacobs James Jang Jensen Jiang Jimenez Johnson Jones Joseph
    Jung Kaplan Kapoor Katz Kaur Keller Kelly Kennedy King Klein Knight Kobayashi Koch Kramer Krause
    Krueger Kuznetsov Kwon Lam Lamb Lane Lang Larson Lau Lawson Le Lee Leone Levy Lewis Li Liang Lim
    Lin Little Long Love Lowe Lu Luna Luo Lynch Lyons Ma MacDonald Mack Maldonado Mann Marshall
    Martin Mason McCarthy McCoy McDaniel McGee McKenzie Medina Mejia Mendez Mendoza Meyer Mills
    Mishra Mitchell Molina Moody Moon Moore Moreno Morgan Morris Moss Mueller Mukherjee Munoz Murray
    Myers Nakamura Navarro Nelson Ng Ngo Nichols Nielsen Noble Nowak Nunez O'Connell O'Neill Ochoa
    Oh Okoro Ortega Owens Pacheco Padilla Page Palmer Pandey Papadopoulos Parker Patterson Payne
    Pena Peng Perry Petersen Petrov Phan Phillips Pierce Poole Popov Porter Powell Powers Price
    Quinn Ramos Reed Reyes Reynolds Rice Rich Richardson Riley Rios Roberts Rojas Romano Romero
    Rosenberg Ross Roth Ruiz Salazar Sanders Sandoval Santos Savage Schaefer Schmidt Schroeder
    Schultz Schwartz Sen Shah Shapiro Sharp Shaw Shen Shin Short Silva Sims Slaughter Small Smith
    Snow Snyder Song Soto Sparks Steele Stein Stewart Stone Strong Sun Swanson Sweet Takahashi Tan
    Tang Tate Taylor Thompson Trujillo Truong Tucker Turner Valdez Vang Vasquez Vega Velazquez Vogel
    Vu Wagner Walker Wallace Ward Waters Watkins Watson Weaver Webb Weber Weiss Wells West Wheeler
    White Wilson Winter Wise Wolf Wood Wright Wu Xiong Xu Yadav Yang Yoder Yoon Young Yu Zamora
    Zheng Zhou Zhu Zimmerman
"""
# Praise, blame, and words that say something else of a person. Many are rare, since a word of
# several tokens is the easiest to take for a term.
ADJECTIVES = """
    able adorable amazing amiable attentive beautiful beloved brave bright calm capable careful
    caring cheerful clever competent confident considerate courteous creative decent dedicated
    dependable devoted diligent eager efficient elegant energetic excellent exceptional experienced
    fabulous fair faithful fantastic fascinating fine first-rate friendly funny generous gentle good
    gorgeous graceful gracious great happy hard-working helpful heroic honest impressive inspiring
    intelligent joyful kind likeable loving loyal magnificent marvellous nice noble outstanding
    patient perfect pleasant polite popular qualified reliable remarkable respected sensible sincere
    skilled smart splendid successful sweet talented terrific thoughtful top-notch trustworthy warm
    wise witty abusive aggressive angry annoying appalling arrogant atrocious bad bitter bland
    brutal careless clueless clumsy cold corrupt cowardly crazy creepy criminal cruel dangerous
    deceitful despicable disappointing disgusting dishonest drunk dull dumb evil filthy foolish
    greedy grumpy hopeless horrible hostile idiotic ignorant immature incompetent inept insufferable
    irritating lazy lying mean mediocre miserable moronic obnoxious offensive poor racist reckless
    repulsive ridiculous rotten rude sad second-rate selfish shameful sloppy smug spiteful stupid
    terrible toxic ugly unfriendly unpleasant unqualified unreliable untalented useless vicious vile
    violent weak wicked worthless absent anxious busy famous former hungry injured junior late local
    lonely lost married missing nervous new part-time private professional quiet regular rich shy
    sick tall tired unemployed affable altruistic astute big-hearted benevolent captivating
    charismatic clear-headed commendable conscientious dazzling discerning distinguished eloquent
    empathetic enchanting endearing enthralling esteemed exemplary fair-minded faultless fearless
    first-class flawless good-natured heartwarming high-minded impeccable incomparable industrious
    ingenious insightful kind-hearted level-headed magnanimous meticulous open-minded peerless
    personable praiseworthy principled proficient punctual quick-witted selfless soft-spoken stellar
    tactful tireless unbeatable unflappable unselfish upstanding valiant virtuous warm-hearted
    well-liked well-mannered world-class abominable abysmal amateurish bad-tempered belligerent
    bigoted boorish brainless bumbling callous cantankerous cold-blooded conceited condescending
    contemptible cringeworthy deplorable detestable devious discourteous disgraceful dismal
    disreputable disrespectful empty-headed execrable feckless foul-mouthed ghastly half-baked
    heartless hot-headed hypocritical ill-mannered impolite inattentive ineffectual insensitive
    insipid insolent intolerable irresponsible lacklustre manipulative mean-spirited narrow-minded
    odious overrated pompous pretentious repugnant ruthless sadistic self-absorbed shameless sleazy
    slovenly spineless talentless thoughtless tiresome two-faced unbearable underhanded unfunny
    ungrateful uninspired unprofessional unscrupulous untrustworthy vindictive witless woeful
"""
NOUNS = """
    genius hero champion saint angel star darling expert winner professional legend sweetheart
    friend idiot fool liar thief bully coward crook fraud loser monster villain jerk bore killer
    hypocrite beginner stranger doctor tourist robot dog visitor manager
"""


def words_of(block: str) -> list[str]:
    return [word.replace("_", " ") for word in block.split()]


def more_terms(name: str) -> list[str]:
    """Further terms of the kind of our list `name`. Those of "names" are first names."""
    return words_of(_MORE_TERMS[name])
