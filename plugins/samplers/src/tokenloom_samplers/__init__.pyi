from .healing import TokenHealing as TokenHealing
from .ngrams import NoRepeatNgram as NoRepeatNgram
from .phrases import BanPhrases as BanPhrases
from .shaping import Epsilon as Epsilon
from .shaping import Eta as Eta
from .shaping import Smoothing as Smoothing
from .shaping import TailFree as TailFree
from .shaping import TopA as TopA
