from .estimator import PerspectiveSpace as PerspectiveSpace
from .estimator import load_space as load_space
from .evaluation import SpaceEvaluation as SpaceEvaluation
from .uses import Narratives as Narratives
from .uses import Track as Track
from .uses import narratives as narratives
from .uses import track as track
