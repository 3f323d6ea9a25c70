from .builtin.local import LocalRater as LocalRater
from .builtin.nli import NLIRater as NLIRater
from .judge import EndpointError as EndpointError
from .judge import Judge as Judge
from .rater import Rater as Rater
from .space import SpaceRater as SpaceRater
from .validity import Validity as Validity
from .validity import validate as validate
