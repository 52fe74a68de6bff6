from .brains import brain as brain
from .brains import brain_tables as brain_tables
from .markers import curves as curves
from .orders import order as order
from .orders import timeline as timeline
from .patient import forecast as forecast
from .staging import stages as stages
