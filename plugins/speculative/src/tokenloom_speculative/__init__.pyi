from .auto import Auto as Auto
from .draft_model import DraftModel as DraftModel
from .longest_match import LongestMatch as LongestMatch
from .map import NgramMap as NgramMap
from .map import NgramTable as NgramTable
from .mod import NgramMod as NgramMod
from .simple import NgramSimple as NgramSimple
from .simple import ngram_simple as ngram_simple
