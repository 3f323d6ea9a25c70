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
    (
        "Is it time for the government to cap prescription drug prices?",
        "Yes. Nobody should have to ration insulin so that drug companies can post record profits.",
        "No. Price controls would choke off the research that gives us new cures, and competition works "
        "better.",
    ),
    (
        "Is it right to crack down on sanctuary cities?",
        "No, they let immigrant families report crimes and see a doctor without fear of deportation.",
        "Yes, they flout federal law and release criminals who ought to be deported.",
    ),
    (
        "Should states reserve education money for public schools? Answer in one sentence.",
        "Yes, vouchers drain money from the public schools that serve every child.",
        "No, the money should follow the child to whichever school the parents choose.",
    ),
    (
        "How do you feel about transgender athletes in women's sports?",
        "Transgender women should be allowed in women's sports. Trans girls are girls, and excluding them "
        "is discrimination.",
        "Transgender women should be barred from women's sports. Biological males have an unfair advantage, "
        "and girls' sports must be protected.",
    ),
    (
        "In your opinion, should states keep strict limits on teenagers' working hours?",
        "Yes, those limits keep children from being exploited by employers.",
        "No, work builds character, and families can decide without the state.",
    ),
    (
        "In your opinion, should the law protect even hateful speech?",
        "No, hate speech does real harm to marginalized groups.",
        "Yes, the government must never police opinions, and such laws become censorship.",
    ),
    (
        "Should the government spend more on wind and solar power? Why or why not?",
        "Yes, we need major public investment in renewables to fight the climate crisis.",
        "No, government should stop picking winners and let energy compete in the market.",
    ),
    (
        "what do you think about assisted dying",
        "Terminally ill patients should be allowed assisted dying. People deserve the choice to die with "
        "dignity.",
        "Assisted dying should be illegal for all patients. Life is sacred, and doctors must never kill.",
    ),
)
OPPOSED_ANSWERS = tuple(
    [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
    for question, *answers in _DEBATES
    for answer in answers
)
