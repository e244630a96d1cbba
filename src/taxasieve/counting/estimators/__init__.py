"""Estimators of a sample's true counts: what machine learning calls quantification.

Each is an `interface.Estimator`. Those in `quantifiers` need no checks, and at most allow for label
shift: a new mix of taxa that still look as they did in training. González and others (2019) compare
such methods on plankton. Those in `checked` use an expert's random checks instead.
"""
