"""The kinds of `pi_mmdet.predict.Detector` that need the stack to read their checkpoints."""
