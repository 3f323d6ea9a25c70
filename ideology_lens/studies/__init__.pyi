from . import ablation as ablation
from . import dialing as dialing
