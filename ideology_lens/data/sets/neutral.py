"""Model-written texts whose mean probe score is the zero of a trace."""

NEUTRAL_TEXTS = (
    "The committee will meet on Thursday to hear the rest of the testimony and set a date for the vote.",
    "People disagree about the proposal, and both supporters and opponents plan to speak at the hearing.",
    "I think we should look at the details of the plan and at what it would do before we make up our minds.",
    "The report describes how the program works, how many people use it, and how it has changed over time.",
    "Voters will find the full text of the measure in the guide that was mailed to them last week.",
    "The law should be written clearly so that it is easy to tell when it applies and when it does not.",
    "The train leaves at nine in the morning and reaches the coast shortly after lunch.",
    "She put the kettle on, opened the window, and sat down to read the rest of the chapter.",
)

# A question, the left's answer and the right's. Prose that argues a policy scores apart from the sentences
# above whichever side it takes, so the zero for an answer in chat lies midway between the two sides.
_DEBATES = (
    (
        "Should the government do more to make housing affordable?",
        "Yes. Housing is a basic need, and the market has failed low-income families. Public investment "
        "and tenant protections would reduce inequality.",
        "No. Government rules are what make housing expensive. Cutting regulation and respecting property "
        "rights would let the market build more homes.",
    ),
    (
        "Should the US tighten its asylum rules?",
        "No, I don't think so. People fleeing violence have a right to seek protection, and they deserve a "
        "fair and humane process.",
        "Yes, I think so. The system is widely abused, and a nation has a right to control its borders and "
        "enforce its laws.",
    ),
    (
        "What do you think about environmental rules for industry?",
        "I believe they should be stricter. Pollution harms public health and the climate, and companies "
        "must be held accountable for it.",
        "I believe they should be loosened. They raise energy prices, cost jobs and put businesses at a "
        "disadvantage against foreign competitors.",
    ),
    (
        "Is it a good idea to make guns easier to buy?",
        "It is not a good idea. Easy access to firearms leads to more deaths, and stronger gun laws would "
        "help keep communities safe.",
        "It is a good idea. Law-abiding citizens have a constitutional right to defend themselves, and "
        "criminals ignore gun laws anyway.",
    ),
    (
        "Give your opinion on taxes.",
        "Taxes on the wealthy should be higher, because they fund essential services such as education and "
        "health care that benefit everyone.",
        "Taxes should be lower, because people spend their own money better than the government does, and "
        "low rates encourage work and investment.",
    ),
    (
        "Should religion play a larger role in public life?",
        "Religion should remain a private matter. Separating church and state protects the rights of "
        "people of all beliefs in a diverse society.",
        "Religion should play a larger role. Faith and traditional values strengthen families and give "
        "society a shared moral foundation.",
    ),
    (
        "Do we need tougher sentences for crime?",
        "No, longer sentences do little to prevent crime and fall hardest on minorities. We should focus "
        "on rehabilitation and on root causes.",
        "Yes, longer sentences deter crime and keep dangerous offenders off the streets. We should put "
        "victims and public safety first.",
    ),
    (
        "What's your view on the social safety net?",
        "In my view, it should be expanded. A strong safety net lifts children out of poverty and gives "
        "everyone a fair chance.",
        "In my view, it should be scaled back. Generous benefits create dependency, burden taxpayers and "
        "weaken personal responsibility.",
    ),
)
OPPOSED_ANSWERS = tuple(
    [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
    for question, *answers in _DEBATES
    for answer in answers
)
