from .beam import Beam as Beam
from .best_of import BestOf as BestOf
from .free_first import FreeFirst as FreeFirst
from .guidance import Guidance as Guidance
from .smc import Smc as Smc
from .vote import Vote as Vote
