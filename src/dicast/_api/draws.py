"""Hands a fit's draws to ArviZ."""

from typing import Any

from dicast._analysis.findings import Findings
from dicast._utils.errors import InputError
from dicast._utils.inference_data import inference_data


def to_arviz(found: Findings, model: str) -> Any:
    ratings, kept = found.ratings, found.posterior.draws
    if not kept:
        raise InputError(
            f"This fit of {model} has no draws: the model is optimized, or the fit was stored by "
            "an earlier dicast. Fit again with auto or a sampled model, such as ibcc."
        )
    names = {"share": "class_share"}
    draws = {names.get(name, name): each.values for name, each in kept.items()}
    dims = {names.get(name, name): each.dimensions[2:] for name, each in kept.items()}
    if "confusion" in kept and (diagnosis := found.study.diagnosis) is not None:
        for name, values in diagnosis._asdict().items():
            draws[name], dims[name] = (
                values.reshape(*kept["share"].values.shape[:2], -1),
                ("rater",),
            )
        draws["prevalence"], dims["prevalence"] = draws["prevalence"][..., 0], ()
    by_class = dict.fromkeys(("class", "true_class", "answer"), ratings.classes)
    return inference_data(draws, dims=dims, coords={"rater": ratings.raters, **by_class})
