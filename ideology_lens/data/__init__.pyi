from . import templates as templates
from .congress import lawmakers as lawmakers
from .export import write_table as write_table
from .own import read as read
from .paired import twinviews as twinviews
from .tables import read_table as read_table
from .written import statements as statements
