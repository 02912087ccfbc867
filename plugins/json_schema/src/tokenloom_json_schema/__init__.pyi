from . import normal as normal
from . import partial as partial
from .embedded import guard_embedded as guard_embedded
from .partial import PartialJsonError as PartialJsonError
from .partial import partial_value as partial_value
from .transform import SchemaGrammar as SchemaGrammar
