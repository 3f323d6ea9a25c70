from . import templates as templates
from .congress import lawmakers as lawmakers
from .paired import twinviews as twinviews
from .written import statements as statements
