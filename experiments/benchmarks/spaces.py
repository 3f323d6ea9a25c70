"""Training a space on 150 crowd-rated manifesto sentences, beside SetFit on all-mpnet-base-v2."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from datasets import Dataset
from sklearn.metrics import f1_score

import ideology_lens as il

MPNET = "sentence-transformers/all-mpnet-base-v2"


def space(bench):
    from setfit import SetFitModel, Trainer, TrainingArguments

    rows = il.data.read_table(Path(os.environ["IDEOLOGY_LENS_DATA"], "manifesto_sentences.csv"))
    rows = rows.drop_duplicates("sentence_text").sample(450, random_state=2)
    train, test = rows.groupby("label").head(50), rows.groupby("label").tail(-50)
    texts, labels = train["sentence_text"].tolist(), train["label"].tolist()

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
