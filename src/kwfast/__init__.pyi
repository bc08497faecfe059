from .acoustic.hmm import HMM as HMM
from .api.case_report import case_report as case_report
from .api.model import Model as Model
from .api.model import Speaker as Speaker
from .api.model import load as load
from .api.model import pretrained as pretrained
from .api.result import Result as Result
from .api.store import Store as Store
from .api.watchlist import WatchList as WatchList
from .backend.svm import ImpostorSVM as ImpostorSVM
from .backend.transformers import NAP as NAP
from .backend.transformers import RankNormalizer as RankNormalizer
from .corpus.corpus import Corpus as Corpus
from .corpus.corpus import Entry as Entry
from .corpus.corpus import Protocol as Protocol
from .corpus.side import Side as Side
from .errors import InputError as InputError
from .errors import KwfastError as KwfastError
from .pipeline.forgetting import forget as forget
from .pipeline.recalibration import calibrate as calibrate
from .pipeline.run import run as run
from .pipeline.run import score as score
from .pipeline.training import train as train
from .pipeline.tuning import tune as tune
from .segmentation.turns import Talker as Talker
from .segmentation.turns import Turn as Turn

__version__: str
