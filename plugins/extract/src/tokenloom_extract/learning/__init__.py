"""Learning a job from its reviewed documents.

1. Hidden states. The pass over extraction's prompt also gives three middle layers for each token of the text.
2. A tagger. A ridge regression scores each word as inside, first or last of each field, from its states and
its place on the page.
3. Candidates are the tagger's best runs and the reviewed values that occur again. Their cues are the tagger's
scores, and their likeness to the field's reviewed values in length, form and neighbouring words.
4. The model is asked only where the tagger is unsure, and its candidates and probabilities then join in.
Shipped weights combine all cues, and trust the tagger more as a field has more reviewed values.
5. Cross-validation. Each reviewed document is read by a tagger that did not see it. A logistic regression on
those answers adjusts the combination and the confidence to the job. A field on which learning did clearly
worse is left to the model.

`make bench BENCH=learning_fit` fits the shipped weights, on granite's readings of 65 jobs. They have no row
of SNIPS, and none of the documents that `BENCH=learning` scores.
"""
