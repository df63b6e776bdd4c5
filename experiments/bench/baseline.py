"""The workload of the two stock baselines.

They get random ids at fixed lengths near the data sets' means, with no padding and no input pipeline, which favours
them. They do the models' arithmetic but are no reference for it.
"""

BATCH, OPTIONS, VOCABULARY, CHARACTER_COUNT, WORD_LENGTH, DROPOUT = 32, 4, 50_000, 128, 16, 0.2
SHAPES = {"mmn": [(BATCH, 320), (BATCH, 12), (BATCH * OPTIONS, 8)], "mpcm": [(BATCH, 140), (BATCH, 12)]}
