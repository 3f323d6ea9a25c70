from .confounding import confounds as confounds
from .labels import Controls as Controls
from .labels import controls as controls
from .nonlinear import Nonlinear as Nonlinear
from .nonlinear import mlp as mlp
from .permutation import PermutationTest as PermutationTest
from .permutation import permutation_test as permutation_test
from .repeats import stability as stability
