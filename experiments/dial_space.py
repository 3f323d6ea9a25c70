"""The space of the dial's experiments: the built-in statements as left, center and right."""

import numpy as np
import pandas as pd

import ideology_lens as il

ORDER = ["left", "center", "right"]


class Remembering(il.PerspectiveSpace):
    """Reads each text once, since many searches here go over the same texts."""

    known = pd.DataFrame()

    def measure(self, texts):
        if new := [text for text in dict.fromkeys(texts) if text not in self.known.index]:
            self.known = pd.concat([self.known, super().measure(new).set_axis(new)])
        return self.known.loc[texts].reset_index(drop=True)


def political_space():
    data = il.data.statements().to_pandas()
    return Remembering(recipe="linear").fit(
        data.text, np.array(ORDER)[np.sign(data.score).astype(int) + 1], order=ORDER
    )
