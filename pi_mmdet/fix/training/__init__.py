"""The remedies that train. Each fine-tunes the user's checkpoint, beside a plain training of as many steps.

`options` and `remedies` are light. `running` imports MMDetection.
"""
