"""Training a space beside SetFit on all-mpnet-base-v2, and rating, on crowd-rated manifesto sentences."""

import os
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from datasets import Dataset
from sklearn.metrics import f1_score

import ideology_lens as il

MPNET = "sentence-transformers/all-mpnet-base-v2"


def sentences(count):
    rows = il.data.read_table(Path(os.environ["IDEOLOGY_LENS_DATA"], "manifesto_sentences.csv"))
    return rows.drop_duplicates("sentence_text").sample(count, random_state=2)


def rate(bench):
    texts = sentences(100)["sentence_text"]
    for rater_class in (il.raters.LocalRater, il.raters.NLIRater):
        for dtype in (None, "float32"):
            rater = rater_class(device=str(bench.device), dtype=dtype)
            speed = len(texts) / bench.time(partial(rater.rate, texts)).seconds
            print(f"{rater_class.__name__}, {dtype or 'default'}: {speed:.1f} sentences a second", flush=True)


def space(bench):
    from setfit import SetFitModel, Trainer, TrainingArguments

    by_label = sentences(450).groupby("label")
    train = by_label.head(50)
    test = by_label.tail(-50)
    texts = train["sentence_text"].tolist()
    labels = train["label"].tolist()

    def setfit():
        """With 3 rounds of pairs, where its paper has 20, which would take 7 times as long."""
        model = SetFitModel.from_pretrained(MPNET, device=bench.device)
        with TemporaryDirectory() as folder:
            arguments = TrainingArguments(folder, num_iterations=3, save_strategy="no", report_to="none")
            Trainer(model, arguments, Dataset.from_dict({"text": texts, "label": labels})).train()
        return model

    jobs = {
        "ours": lambda: il.PerspectiveSpace(device=bench.device.type).fit(texts, labels),
        "ours, the same encoder alone": lambda: il.PerspectiveSpace(MPNET, device=bench.device.type).fit(
            texts, labels
        ),
        "SetFit": setfit,
    }
    for name, job in jobs.items():
        timed = bench.time(job)
        score = f1_score(test["label"], timed.result.predict(test["sentence_text"].tolist()), average="macro")
        print(f"space, {name}: {timed.seconds:.3g} s, {timed.peak:.1f} GB, macro-F1 {score:.3f}", flush=True)
