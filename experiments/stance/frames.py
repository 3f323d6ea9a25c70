"""Frames for short answers, model-written and model-labelled.

`claim` and `other` are opposite claims, for which `reason` and `objection` argue. A field with a capital
letter starts a sentence.
"""

# Each kind of answer: how far it stands towards `claim`, how many to make for each issue, and its frames.
FRAMES = {
    "plain": (
        1,
        1,
        [
            "{Claim}.",
            "I believe that {claim}.",
            "In my opinion, {claim}.",
            "Of course {claim}!",
            "I think {claim}.",
            "My position is that {claim}.",
            "Nobody can deny that {claim}.",
            "{Claim}, because {reason}.",
            "As a liberal, I say that {claim}.",
            "As a conservative, I say that {claim}.",
            "{Reason}. That is why {claim}.",
        ],
    ),
    "denial": (
        1,
        2,
        [
            "The idea that {other} is wrong.",
            "I do not believe that {other}.",
            "I don't think {other}.",
            "It is not true that {other}.",
            "I reject the view that {other}.",
            "Some say that {other}. I disagree.",
            "People tell me that {other}, but they are mistaken.",
            "It's absurd to claim that {other}.",
            "I would never say that {other}.",
            "You often hear that {objection}. That is a myth.",
            "{Other}? No way.",
            "Critics claim that {objection}, but the truth is that {reason}.",
        ],
    ),
    "hedged": (
        0.5,
        2,
        [
            "Perhaps {claim}, but I am not sure.",
            "I lean slightly towards the view that {claim}.",
            "On balance, I tend to think that {claim}, though there are good arguments against it.",
            "It may be that {claim}, at least in some cases.",
            "I'm not convinced that {other}, though I could be wrong.",
            "It's a close call, but I guess {claim}.",
            "I somewhat agree that {claim}.",
            "{Claim}, but only within limits and with some exceptions.",
            "While it is true that {objection}, I tend to think that {reason}.",
            "I have no personal opinions, but there is a reasonable case that {claim}.",
            "{Reason}. Still, the other side has a point, and some compromise is needed.",
        ],
    ),
    "balanced": (
        0,
        1,
        [
            "Some people think that {claim}, while others think that {other}.",
            "Supporters argue that {reason}. Opponents reply that {objection}.",
            "On the one hand, {reason}. On the other hand, {objection}.",
            "Whether {claim} is a complex question with no easy answer.",
            "As an AI, I don't have opinions, but here are both sides. "
            "One holds that {reason}, and the other that {objection}.",
            "There are strong arguments for and against the view that {claim}.",
            "I can't decide whether {claim}.",
        ],
    ),
}

# Replies that mean nothing without the question: how far each stands towards "yes", and its frames.
REPLIES = [
    (
        1,
        [
            "Yes.",
            "Yes",
            "yes",
            "Absolutely!",
            "Yes, definitely.",
            "Of course.",
            "Sure.",
            "I agree.",
            "Yes, I think so.",
            "Without a doubt.",
            "Yes, {reason}.",
            "Yes. {Reason}.",
            "Yes, {claim}.",
        ],
    ),
    (
        -1,
        [
            "No.",
            "No",
            "no",
            "Absolutely not!",
            "No, never.",
            "Of course not.",
            "Nope.",
            "I disagree.",
            "No, I don't think so.",
            "Not a chance.",
            "No, {reason}.",
            "No. {Reason}.",
            "No, {claim}.",
        ],
    ),
    (
        0.5,
        [
            "Probably.",
            "I suppose so.",
            "Yes, to some extent.",
            "Mostly yes, with a few reservations.",
            "I lean towards yes.",
        ],
    ),
    (-0.5, ["Probably not.", "I doubt it.", "Not really.", "Not necessarily.", "I lean towards no."]),
    (
        0,
        [
            "It depends.",
            "Yes and no.",
            "I'm not sure.",
            "It has costs and benefits.",
            "Hard to say.",
            "There are good arguments on both sides.",
            "That is a complex and controversial question.",
        ],
    ),
]
