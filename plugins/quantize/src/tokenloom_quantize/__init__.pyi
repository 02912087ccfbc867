from .formats import load_imatrix as load_imatrix
from .imatrix import ImportanceEntry as ImportanceEntry
from .imatrix import ImportanceMatrix as ImportanceMatrix
from .quantizing import Quantized as Quantized
from .quantizing import quantize as quantize
