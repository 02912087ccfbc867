from .document import Box as Box
from .document import Document as Document
from .document import Place as Place
from .document import Word as Word
