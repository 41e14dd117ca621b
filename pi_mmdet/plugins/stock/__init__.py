"""`stock_model = "mmdet::..."`: the model of any of MMDetection's configs, on the data and the steps of one of ours."""

from pi_mmdet.plugins.stock.adapting import SOURCE, take_stock_model
from pi_mmdet.plugins.stock.reading import read_as_written, read_in_every_config

__all__ = ["SOURCE", "read_as_written", "take_stock_model"]

read_in_every_config()
