"""The panels of the help pages, in the order in which they are shown.

`MAIN` has at most five options of a command: those that a first-time user needs.
"""

from cyclopts import Group, Parameter

ARGUMENTS = Group("Arguments", sort_key=0)
MAIN = Parameter(group=Group("Main options", sort_key=1))
KNOWN = Parameter(group=Group("What else is known", sort_key=2))
STUDY = Parameter(group=Group("Diagnostic studies", sort_key=3))
GOLD = Parameter(group=Group("Gold to ask for", sort_key=3))
SCORING = Parameter(group=Group("Scoring", sort_key=3))
MODEL = Parameter(group=Group("Settings of the model", sort_key=4))
LAYOUT = Parameter(group=Group("Layout of the input", sort_key=5))
OUTPUT = Parameter(group=Group("Output", sort_key=6))
GOING_ON = Parameter(group=Group("Going on from earlier work", sort_key=7))
EFFORT = Parameter(group=Group("Effort", sort_key=8))

FITTING = Group("Get labels, scores or a ranking", sort_key=0)
USING = Group("Use a stored fit", sort_key=1)
OTHER = Group("Other commands", sort_key=2)
