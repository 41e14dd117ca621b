"""One module for each remedy that trains. Append a `TrainingRemedy` to `TRAINING_REMEDIES` to have it tried too."""

from pi_mmdet.fix.training.remedies import balanced_sampling, head, paste, photometric, weights
from pi_mmdet.fix.training.remedy import TrainingRemedy

TRAINING_REMEDIES: list[TrainingRemedy] = [
    paste.REMEDY,
    balanced_sampling.REMEDY,
    *weights.GRID,
    head.REMEDY,
    photometric.REMEDY,
]
