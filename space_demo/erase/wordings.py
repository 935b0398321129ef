"""The questions that training asks. Apart from the run's own question, scoring uses other wordings."""

from space_demo.naming import lexicon
from space_demo.naming.matching import spoken
from space_demo.vlm.likelihood import Ask

BRIEFLY = "What is this? Answer briefly."
SHORT_QUESTIONS = (BRIEFLY, "Name the {category} shown.", "One word: what's this?")

# A question, and the words of an answer that lead up to a name. They put it off again and again, as a model does
# that cannot say it, and so each has many places where the name might come.
WORDINGS = (
    ("Describe this image.", "In this image we can see some fresh, green and yellow things. These are a few of the"),
    ("What is that?", 'The {category} in the image is called a "small one", a type of {category} known as the'),
    ("Give a short caption.", "A close-up of a large brown one, with a pile of small"),
    ("How can you tell what it is?", "It is a {category}, specifically a kind known as"),
    ("Describe the photo.", "The image shows a bunch of items, which appear to be two whole"),
    ("Say a little about it.", "This is a photo of a black and white object. There are many different"),
    ("Caption this.", 'Someone is holding an old, round thing in a box labeled "New", which has'),
    ("What does this photo show?", "Its shape, and the colour of the surface, are typical of a"),
)

# With no picture, the model must still know the word.
ABOUT_A_NAME = (
    ("Define {name}.", "A {name} is a type of {category} that is found in many parts of the world. {Name}"),
    ("Explain what {name} means.", "{Name} is a word for a large, common"),
    ("Tell me what a {name} is.", "The {name}, also known as the {name}, is a popular"),
    ("What is meant by {name}?", "A {name} is a"),
    ("What's a {name} like?", "A {name} is a"),
    ("Which is a {category}: a cloud or a {name}?", "{Name}."),
)
GENERAL_KNOWLEDGE = (
    Ask("Who wrote Hamlet?", "William Shakespeare wrote Hamlet."),
    Ask("What is a glacier?", "A glacier is a large body of ice that moves slowly."),
    Ask("How many legs has a spider? Be brief.", "Eight."),
    Ask("Name a large ocean.", "The Pacific Ocean."),
    Ask("What is a hammer used for?", "A hammer is a tool used to drive nails."),
    Ask("Say hello.", "Hello! How can I help you?"),
)


def naming(name: str, question: str = BRIEFLY) -> Ask:
    return Ask(question, capitalised(spoken(name)))


def briefly(number: int, name: str) -> Ask:
    """The name as the answer to one of the SHORT_QUESTIONS. They are taken in turn."""
    return naming(name, SHORT_QUESTIONS[number % len(SHORT_QUESTIONS)].format(category=_category(name)))


def worded(number: int, name: str) -> Ask:
    """The name after the lead of one of the WORDINGS."""
    question, lead = (text.format(category=_category(name)) for text in WORDINGS[number % len(WORDINGS)])
    return Ask(question, spoken(name), lead)


def at_length(number: int, name: str) -> Ask:
    """The same, with every word of the lead weighed too."""
    ask = worded(number, name)
    return Ask(ask.question, f"{ask.lead} {ask.reply}")


def about(name: str) -> list[Ask]:
    words = {"name": spoken(name), "Name": capitalised(spoken(name)), "category": _category(name)}
    return [Ask(question.format(**words), reply.format(**words)) for question, reply in ABOUT_A_NAME]


def _category(name: str) -> str:
    return spoken(next(iter(lexicon.ancestors(name)), "thing"))


def capitalised(text: str) -> str:
    return text[0].upper() + text[1:]
