"""The one public `audit()`, its `AuditResult`, and `audit.json`.

As an attribute, `pi_mmdet.audit` is the function, so import from these modules with `from pi_mmdet.audit.NAME import`.
"""
