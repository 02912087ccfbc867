from . import normal as normal
from . import partial as partial
from .embedded import guard_embedded as guard_embedded
from .transform import SchemaGrammar as SchemaGrammar
