from .budget import State as State
from .control import ReasoningControl as ReasoningControl
from .stage import ReasoningBudget as ReasoningBudget
