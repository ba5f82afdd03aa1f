"""Learning on graphs: message passing, reductions of segments, and sampling of neighbours."""

from sampan.geometric.message_passing import *
from sampan.geometric.reindex import *
from sampan.geometric.sampling import *
