from .conventions import Conventions as Conventions
from .mentions import Mention as Mention
from .values import Values as Values
from .values import is_currency as is_currency
