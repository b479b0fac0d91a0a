"""What a planner is asked. It needs no model, so that a mistake shows before one has loaded."""

from collections.abc import Mapping

from vla_ros.config.planner import MAX_TEXT, SENNA_VIEWS, PlannerSettings, filled
from vla_ros.errors import ConfigError, InputError
from vla_ros.planner.senna.prompts import planning_question


def question_for(settings: PlannerSettings, values: Mapping[str, str]) -> str:
    """Return the question, with `values` in its blanks."""
    for name in sorted(settings.blanks - values.keys()):
        raise InputError(f"the question needs a value for '{name}', such as --set {name}=...")
    if settings.kind == "senna":
        return planning_question(values)
    if not settings.question:
        raise ConfigError("vlm needs a question: planner.question, or --question")
    return filled(settings.question, values)


def check_askable(settings: PlannerSettings, images: int, question: str) -> None:
    """Raise InputError for the wrong number of images, or a question that is too long."""
    views = SENNA_VIEWS if settings.kind == "senna" else settings.views
    if views and images != len(views):
        raise InputError(f"the planner takes an image for each of {', '.join(views)}; not {images}")
    if len(question) > MAX_TEXT:
        raise InputError(f"the question has {len(question)} characters; the limit is {MAX_TEXT}")
