from . import losses as losses
from . import metrics as metrics
from .api.audit import audit as audit
from .api.count import count as count
from .api.demo import demo as demo
from .api.evaluation.compare import compare as compare
from .api.evaluation.evaluate import evaluate as evaluate
from .api.explore import explore as explore
from .api.explore import similar as similar
from .api.inspect import inspect as inspect
from .api.items import read as read
from .api.model import Model as Model
from .api.predict import predict as predict
from .api.publish import names as names
from .api.publish import publish as publish
from .api.results import Results as Results
from .api.studies.detection import study_detection as study_detection
from .api.studies.imbalance import study_imbalance as study_imbalance
from .api.train import train as train
from .api.update import update as update
from .api.watch import watch as watch
from .core.errors import TaxasieveError as TaxasieveError
from .reviewing.exports.decisions import export as export
from .reviewing.server.serving import review as review

__version__: str
