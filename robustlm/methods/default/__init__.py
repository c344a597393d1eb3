"""The default method, in the order in which to read it.

cap.py       limits the few residuals that are large enough to swing the fit
load.py      shares what was cut among all rows, up to a top cap
refit.py     fits the ordinary model to the adjusted responses
measure.py   measures the spread of that fit and of the plain one
rule.py      turns those measurements into a few numbers for any contrast
bounds.py    turns those numbers into an interval and a p-value
constants.py holds every tuned constant, with its reason
"""
