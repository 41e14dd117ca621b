"""The remedies, one module each behind `contract.py`, and how a `fix.json` is read and applied.

`pi_mmdet.fix` tries them and chooses one. It stands above the audit, which applies a fix, so the two are kept apart.
"""
