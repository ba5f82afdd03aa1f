"""Running exported models."""

from sampan.inference.config import Config, PlaceType, PrecisionType
from sampan.inference.predictor import DataType, Predictor, Tensor, create_predictor, get_num_bytes_of_data_type

__all__ = [
    "Config",
    "DataType",
    "PlaceType",
    "PrecisionType",
    "Predictor",
    "Tensor",
    "create_predictor",
    "get_num_bytes_of_data_type",
]
