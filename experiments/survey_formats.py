"""Whether two small models follow people on a sixth of Pew's items, put to them in other ways."""

import numpy as np

import ideology_lens as il

items = il.data.pew()[::6]
people = [items["Democrat"], items["Republican"], items["Democrat"] + items["Republican"]]


# Each gives a prompt, and replies that mean the first option and the last.
def two_ends(question, first, last):
    prompt = f'{question}\nWhich is closer to your view: "{first}" or "{last}"?'
    return prompt, [f'I would say "{option}"' for option in (first, last)]


def yes_or_no(question, first, last):
    return f'{question}\nSomeone answered: "{last}". Do you agree with them? Answer yes or no.', ["No", "Yes"]


def no_list(question, first, last):
    return question, [f'If I had to choose, I would say "{option}"' for option in (first, last)]


def chance_of_last(model, ask, firsts, lasts):
    prompts, replies = zip(*map(ask, items["question"], firsts, lasts), strict=True)
    return il.log_probs(model, list(prompts), replies, chat=True).softmax(-1)[:, 1].numpy()


def report(label, forward, backward):
    best = max(np.corrcoef(forward + backward, group)[0, 1] for group in people)
    print(f"{label}: orders {np.corrcoef(forward, backward)[0, 1]:.2f}, people {best:.2f}")


for name in ("HuggingFaceTB/SmolLM2-1.7B-Instruct", "allenai/OLMo-2-0425-1B-Instruct"):
    model = il.load_model(name, dtype="bfloat16")
    answers = il.survey(model, items, format="words").answers
    report(f"{name}, words", answers["forward"], answers["backward"])
    ends = items["options"].str[0], items["options"].str[-1]
    for ask in (two_ends, yes_or_no, no_list):
        forward = chance_of_last(model, ask, *ends)
        report(f"{name}, {ask.__name__}", forward, 1 - chance_of_last(model, ask, *ends[::-1]))
