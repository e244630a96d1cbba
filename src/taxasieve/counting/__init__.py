"""From predictions to counts and concentrations with 95% intervals.

Counting predictions is biased wherever the mix of taxa differs from the training data's (label
shift). `estimators` correct for that, `audits` draw the random checks that need no such assumption,
`quantities` follow from the counts, and `outputs` write them.
"""
