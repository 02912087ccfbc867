from .assembling import Extraction as Extraction
from .extraction import aextract as aextract
from .extraction import extract as extract
from .extraction import extract_many as extract_many
from .job import extract_files as extract_files
from .options import ExtractOptions as ExtractOptions
from .shapes import Overlapping as Overlapping
from .shapes import Ungrounded as Ungrounded
