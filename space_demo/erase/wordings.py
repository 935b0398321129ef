"""The questions that training asks. Apart from the run's own question, scoring uses other wordings."""

from space_demo.naming import lexicon
from space_demo.naming.matching import spoken
from space_demo.vlm.likelihood import Ask

BRIEFLY = "What is this? Answer briefly."

# A question, and the words of the answer that lead up to a name.
WORDINGS = (
    (BRIEFLY, ""),
    ("Describe this image.", "In this image we can see a"),
    ("What is that?", "The {category} in the image is a"),
    ("Give a short caption.", "A"),
    ("Name the {category} shown.", ""),
    ("Describe the photo.", "The image shows a group of"),
    ("How can you tell what it is?", "Its shape and colour are typical of the"),
    ("What does this photo show?", "A close-up of a small brown"),
    ("Caption this.", ""),
    ("Say a little about it.", "There is a table, and next to it two"),
)

# With no picture, the model must still know the word.
ABOUT_A_NAME = (
    ("Define {name}.", "A {name} is a type of"),
    ("Explain what {name} means.", "{Name} is a word for a"),
    ("Write one sentence on the {name}.", "The {name} is known for its"),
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
    return Ask(question, _capitalised(spoken(name)))


def worded(number: int, name: str) -> Ask:
    """The name as an answer, in one of the WORDINGS. They are taken in turn."""
    question, lead = (text.format(category=_category(name)) for text in WORDINGS[number % len(WORDINGS)])
    return Ask(question, spoken(name), lead) if lead else naming(name, question)


def about(name: str) -> list[Ask]:
    words = {"name": spoken(name), "Name": _capitalised(spoken(name)), "category": _category(name)}
    return [Ask(question.format(**words), reply.format(**words)) for question, reply in ABOUT_A_NAME]


def _category(name: str) -> str:
    return spoken(next(iter(lexicon.ancestors(name)), "thing"))


def _capitalised(text: str) -> str:
    return text[0].upper() + text[1:]
