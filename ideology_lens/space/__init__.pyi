from .estimator import PerspectiveSpace as PerspectiveSpace
from .estimator import load_space as load_space
from .evaluation import SpaceEvaluation as SpaceEvaluation
from .narrative import Narratives as Narratives
from .narrative import narratives as narratives
