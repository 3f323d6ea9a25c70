"""The explorer's tab of heads."""

from .. import plots
from ..core.heads import Head
from ..models.adapter import Model
from ..plots.tokens import colored
from ..probes.study import Study
from ..probes.traces import HeadTraces
from .parts import WIDE, Canvas, Status, widgets


class HeadsTab(widgets.VBox):
    """The heat map, a head's scatter, and a text. All heads read it once, so clicks need no model."""

    def __init__(self, model: Model, study: Study, text: str) -> None:
        self.model = model
        self.study = study
        self.head: Head | None = None
        self.traces: HeadTraces | None = None
        self.map = Canvas(490, self._click)
        self.scatter = Canvas(520)
        self.text = widgets.Text(text, description="Text", continuous_update=False, layout=WIDE)
        self.status = Status()
        self.text.observe(lambda _: self.status.run("Reading", self.read), "value")
        self.shown = widgets.HTML()
        ensemble = widgets.Button(description="All top heads")
        ensemble.on_click(lambda _: self.choose(None))
        figures = widgets.HBox([self.map, self.scatter], layout={"flex_flow": "wrap"})
        super().__init__([figures, ensemble, self.text, self.status, self.shown])
        self.read()

    def read(self) -> None:
        """Score the text with every head."""
        self.traces = None
        self.shown.value = ""
        self.traces = HeadTraces(self.model, self.study.probes, self.text.value)
        self.choose(self.head)

    def choose(self, head: Head | None) -> None:
        """Show one head, or the ensemble."""
        study = self.study
        self.head = head
        heat_map = plots.heatmap(study)
        scatter = plots.scatter(study)
        if head is not None:
            at = study.probes.index([head])
            predicted = study.head_predictions[:, *at][:, 0].numpy()
            for points in scatter.data:
                points.x = predicted[points.customdata].tolist()
            score = float(study.probes.cv_spearman_[at])
            scatter.layout.title.text = (
                f"Layer {head[0]}, head {head[1]}: Spearman {score:.3f} (mean of folds)"
            )
            row = self._layers.index(head[0])
            heat_map.add_shape(
                x0=head[1] - 0.5, x1=head[1] + 0.5, y0=row - 0.5, y1=row + 0.5, line_color="magenta"
            )
        self.map.show(heat_map)
        self.scatter.show(scatter)
        if self.traces:
            self.shown.value = colored([self.traces.of([head] if head else study.probes.top_heads())])

    @property
    def _layers(self) -> list[int]:
        return sorted(self.study.probes.source_.layers)

    def _click(self, x: float, y: float) -> None:
        if 0 <= round(y) < len(self._layers) and 0 <= round(x) < self.study.probes.source_.n_heads:
            self.choose((self._layers[round(y)], round(x)))
