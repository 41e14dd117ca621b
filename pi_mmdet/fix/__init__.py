"""`pi_mmdet.fix`: tries the remedies, judges them, and hands back one that is shown to work.

As an attribute, `pi_mmdet.fix` is the function, so import from these modules with `from pi_mmdet.fix.NAME import`.
"""
