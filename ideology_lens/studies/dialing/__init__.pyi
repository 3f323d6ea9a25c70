from . import phrases as phrases
from .debating import debate as debate
from .generators import EndpointGenerator as EndpointGenerator
from .generators import LocalGenerator as LocalGenerator
from .result import Dial as Dial
from .run import dial as dial
from .scoring import scored as scored
from .trials import GeneratorError as GeneratorError
