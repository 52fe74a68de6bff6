"""What happened to subjects later: endpoints, their prediction, hazards, and change in stage."""

from ebmlib.outcomes.endpoint import MIN_EVENTS as MIN_EVENTS
from ebmlib.outcomes.endpoint import Endpoint as Endpoint
from ebmlib.outcomes.endpoint import conversion as conversion
from ebmlib.outcomes.endpoint import endpoints as endpoints
from ebmlib.outcomes.endpoint import follow_up_counts as follow_up_counts
from ebmlib.outcomes.prediction import PATIENTS as PATIENTS
from ebmlib.outcomes.prediction import accuracy as accuracy
from ebmlib.outcomes.prediction import best_threshold as best_threshold
from ebmlib.outcomes.prediction import by_threshold as by_threshold
from ebmlib.outcomes.prediction import conversion_table as conversion_table
from ebmlib.outcomes.prediction import thresholds as thresholds
from ebmlib.outcomes.prediction import thresholds_of as thresholds_of
