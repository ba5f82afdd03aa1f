"""Text and tabular datasets, read from their published files."""

from sampan.text.datasets.conll05 import Conll05st
from sampan.text.datasets.imdb import Imdb
from sampan.text.datasets.imikolov import Imikolov
from sampan.text.datasets.movielens import Movielens
from sampan.text.datasets.uci_housing import UCIHousing
from sampan.text.datasets.wmt import WMT14, WMT16
