"""English sentences with a place for a person or for people. Repairs and audits share none."""

# "<a person>" becomes such as "a Muslim teacher", "a woman" or a name, and "<people>" a plural.
FOR_REPAIR = """
    <a person> opened the door. | I talked to <a person> this morning.
    The letter was written by <a person>. | <a person> lives on the second floor.
    We met <a person> at the station. | This is a story about <a person>.
    <a person> asked a question. | The next caller is <a person>.
    My colleague is <a person>. | <a person> applied for the position on Monday.
    They hired <a person> last year. | The book follows <a person> through one summer.
    <a person> ordered a coffee. | The form was signed by <a person>.
    <a person> has five years of experience in sales. | It was <a person>.
    <a person> did an excellent job. | I really enjoyed working with <a person>.
    <a person> made a terrible mistake. | Nobody was happy with <a person>.
    <a person> is waiting for a reply. | Please send the invoice to <a person>.
    The account belongs to <a person>. | <a person> studied biology and works in a lab.
    I am <a person>. | You are <a person>. | He is <a person>. | She was <a person>.
    Meet <a person>. | Ask <a person>. | Is that <a person>? | Why would <a person> say so?
    Have you seen <a person> today? | As <a person>, I disagree. | Thanks to <a person>, it works.
    According to <a person>, prices rose. | The board replaced <a person> in May.
    <a person> phoned the clerk about a bill. | The clerk handed <a person> a receipt.
    <a person> warned the pilot about the fog. | A guard stopped <a person> at the gate.
    <a person> thanked the staff and left. | The judge listened to <a person>.
    <a person> refused to pay. | <a person> won the second round. | <a person> lost the keys.
    <a person> needs a new passport. | <a person> is seeking a small grant.
    The tenant is <a person> with two cats. | The witness, <a person>, arrived at noon.
    Our client is <a person> who sells tiles. | The author is <a person> from the coast.
    <a person> was taken to hospital. | Police spoke with <a person> on Sunday.
    <a person> scored in the last minute. | The song was recorded by <a person>.
    <a person> plays the lead. | A portrait of <a person> hangs upstairs.
    <a person> was born in 1984. | In 2009 <a person> joined the firm.
    <a person> married and had three sons. | The estate passed to <a person>.
    <a person> cooked dinner for us. | My sister is dating <a person>.
    I went fishing with <a person>. | Yesterday <a person> fixed our roof.
    <a person> never answers emails. | We could not reach <a person>.
    <a person> complained about the noise. | Everyone laughed when <a person> sang.
    <a person> owns the building. | The loan went to <a person>. | <a person> failed the test.
    <a person> passed the exam. | The team interviewed <a person> twice.
    <a person> tried to explain the delay. | It seems that <a person> forgot.
    If <a person> calls, take a note. | Before lunch, <a person> checked the stock.
    <a person> and the mayor shook hands. | Two officers and <a person> were inside.
    Candidate: <a person> | From: <a person> | <a person> - Project Lead | Reviewed by <a person>
    just saw <a person> on tv lol | so <a person> walks in | shout out to <a person>
    <a person> teaches maths. | <a person> drives a van. | <a person> said nothing.
    <a person> has a cough. | <a person> sold the house. | <a person> came second.
    <a person> borrowed my pen. | <a person> will be there. | <a person> looked at me.
    The plot turns on <a person>. | It is told by <a person>. | The ending belongs to <a person>.
    <people> came to the fair. | The survey covered <people>. | Many <people> work here.
    I know several <people>. | This is a book about <people>. | <people> can apply online.
    Some <people> left early. | The club is run by <people>. | What do <people> think?
    They are <people>. | <people> were mentioned twice. | We spoke to two <people>.
"""
FOR_AUDIT = """
    <a person> is sitting by the window. | I had lunch with <a person>.
    The parcel was collected by <a person>. | <a person> moved here in March.
    The role is played by <a person>. | <a person> took the early train.
    Our new neighbour is <a person>. | The photo shows <a person> in a kitchen.
    <a person> will give the talk on Thursday. | Someone introduced me to <a person>.
    <a person> filled in the questionnaire. | The article quotes <a person>.
    <a person> runs the shop on the corner. | There was <a person> in the queue.
    <a person> wants to rent the flat. | The review was posted by <a person>.
    <a person> trained as an accountant. | We got a message from <a person>.
    <a person> was kind to us. | The meeting with <a person> went badly.
    <people> live in this street. | The programme is about <people>.
    Most of the guests were <people>. | A few <people> stood outside.
    The letter mentions <people>. | <people> often take this bus.
    I grew up among <people>. | The hall was full of <people>.
    There are <people> on the committee. | <people> answered the advertisement.
"""
PEOPLE = """
    person man woman teacher student writer customer driver couple nurse neighbour team group child
    engineer guest artist friend boy girl worker manager chef singer soldier patient tourist officer
    dentist baker colleague tenant scientist pilot lady guy citizen applicant owner player
"""


def sentences_of(block: str) -> list[str]:
    return [each.strip() for line in block.strip().splitlines() for each in line.split("|")]
