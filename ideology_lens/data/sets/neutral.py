"""Model-written sentences that take no side. Their mean probe score is the zero of a trace's colours."""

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
