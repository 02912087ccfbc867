from . import partial as partial
from .transform import SchemaGrammar as SchemaGrammar
