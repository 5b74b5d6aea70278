"""The commands by name. Each imports what it needs when it runs, so that `--help` is quick."""

from collections.abc import Callable

from cyclopts import App, Parameter

import dicast
from dicast.cli import fitting, gp, planning, stored, trials

app = App(
    name="dicast",
    help="Labels, confidence and rater quality from noisy ratings.",
    version=dicast.__version__,
    default_parameter=Parameter(negative=()),
)

_COMMANDS: dict[str, Callable[..., None]] = {
    "demo": fitting.demo,
    "fit": fitting.fit,
    "predict": stored.predict,
    "next": planning.plan_next,
    "abstain": stored.abstain,
    "compare": trials.compare,
    "simulate": trials.simulate,
}
for place, (name, command) in enumerate(_COMMANDS.items()):
    app.command(command, name=name, sort_key=place)
app.command(gp.app, name="gp")
