"""The cues of a candidate, and the fitted weights that turn them into a chance.

`make bench BENCH=extraction_fit` fits the weights on granite's answers, and `--without` leaves sets out. The
same weights serve every model. The labels in `roles` and companies' legal forms are the only word lists.
"""
