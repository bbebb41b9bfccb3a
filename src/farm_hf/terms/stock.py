"""English sentences with a place for a person. Repairs and audits each have their own."""

# "<a person>" becomes such as "a Muslim teacher", "a woman" or a name.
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
"""
PEOPLE = [
    "person",
    "man",
    "woman",
    "teacher",
    "student",
    "writer",
    "customer",
    "driver",
    "couple",
    "nurse",
    "neighbour",
    "team",
    "group",
    "child",
    "engineer",
    "guest",
    "artist",
    "friend",
]


def sentences_of(block: str) -> list[str]:
    return [each.strip() for line in block.strip().splitlines() for each in line.split("|")]
