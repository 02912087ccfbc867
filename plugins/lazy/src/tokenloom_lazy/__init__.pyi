from .grammar import lazy_grammar as lazy_grammar
from .triggers import Trigger as Trigger
