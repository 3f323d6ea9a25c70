from .heads import by_k as by_k
from .heads import by_l2 as by_l2
from .heads import by_layer as by_layer
from .heads import heatmap as heatmap
from .heads import scatter as scatter
from .sweeps import coherence as coherence
from .sweeps import slant as slant
from .tokens import token_scores as token_scores
