"""The methods that reviewers ask to see beside a new one."""

from ...core.files import PathLike
from ...data import issues, lawmakers, persona_pairs
from ...data.sets.personas import GRADES
from ...interventions.calibration import Conditions
from ...interventions.steering import Steering, load_steering
from ...probes.estimator import HeadProbes
from ...probes.protocol import probe
from ..sweeps import calibrated
from .methods import Grades, Setup

BASELINES = ("prompt", "CAA", "paper")
_CALIBRATION_QUESTIONS = 8


def baseline(name: str, setup: Setup, probes: HeadProbes | None, cache: PathLike | None) -> Steering | Grades:
    """One of the `BASELINES`. A steering is calibrated in chat, on questions of the training half."""
    if name == "prompt":
        return GRADES
    model = setup.runner.model
    if name == "CAA":
        steering = Steering.from_contrast(model, *persona_pairs(), site="resid")
    else:
        steering = Steering(probes or _lawmaker_probes(setup, cache), direction="paper")
    # Every fourth row is another issue, in another wording.
    questions = issues("train")["question"].iloc[::4].head(_CALIBRATION_QUESTIONS).tolist()
    conditions = Conditions(
        prompts=questions, chat=True, chat_options=setup.chat_options, positions=setup.positions
    )
    return calibrated(model, steering, setup.entries, conditions, any_model=setup.any_model)


def _lawmaker_probes(setup: Setup, cache: PathLike | None) -> HeadProbes:
    """The built-in contrast's probes if they are this model's, and otherwise new ones."""
    built_in = load_steering(name="contrast").probes
    assert built_in is not None
    try:
        built_in.source_.check(setup.runner)
    except ValueError:
        return probe(setup.runner.model, lawmakers(), cache=cache).probes
    return built_in
