"""The explorer's tab of heads."""

from .. import plots
from ..models.adapter import Model
from ..plots.tokens import colored
from ..probes.estimator import Head
from ..probes.study import Study
from ..probes.traces import HeadTraces
from .parts import WIDE, guarded, live, widgets


class HeadsTab(widgets.VBox):
    """The heat map, a head's scatter, and a text. All heads read it once, so clicks need no model."""

    def __init__(self, model: Model, study: Study, text: str) -> None:
        self.model, self.study, self.head = model, study, None
        self.map, self.scatter = live(plots.heatmap(study), 470), live(plots.scatter(study), 470)
        self.map.add_scatter(
            x=[],
            y=[],
            mode="markers",
            hoverinfo="skip",
            marker={"symbol": "square-open", "size": 13, "color": "red"},
        )
        self.map.data[0].on_click(
            lambda _, at, __: self.choose((int(at.ys[0]), int(at.xs[0]))) if at.xs else None
        )
        self.text, self.shown = (
            widgets.Text(text, description="Text", continuous_update=False, layout=WIDE),
            widgets.HTML(),
        )
        self.text.observe(guarded(self.read, self.shown), "value")
        ensemble = widgets.Button(description="All top heads")
        ensemble.on_click(lambda _: self.choose(None))
        self._ensemble_title = self.scatter.layout.title.text
        super().__init__(
            [
                widgets.HBox([self.map, self.scatter], layout={"flex_flow": "wrap"}),
                ensemble,
                self.text,
                self.shown,
            ]
        )
        self.read()

    def read(self) -> None:
        """Score the text with every head."""
        self.traces = HeadTraces(self.model, self.study.probes, self.text.value)
        self.choose(self.head)

    def choose(self, head: Head | None) -> None:
        """Show one head, or the ensemble."""
        study, self.head = self.study, head  # type: ignore[assignment]
        predicted, title = study.predictions["prediction"].to_numpy(), self._ensemble_title
        if head is not None:
            at = study.probes.index([head])
            predicted = study.head_predictions[:, *at][:, 0].numpy()
            score = float(study.probes.cv_spearman_[at])
            title = f"Layer {head[0]}, head {head[1]}: Spearman {score:.3f} (mean of folds)"
        with self.scatter.batch_update():
            self.scatter.layout.title.text = title
            for points in self.scatter.data:
                points.x = predicted[points.customdata]
        self.map.data[1].update(x=[head[1]] if head else [], y=[str(head[0])] if head else [])
        self.shown.value = colored([self.traces.of([head] if head else study.probes.top_heads())])
