"""The schema: every finding and every map is declared once, in the file for its part of the GPU.

Typed reads, the bounds on stored atlases, the labels in the window and the reference page all derive from
these declarations. This package gathers them, so that code can write `schema.L2_WAYS`.
"""

# The order of these imports is the order in which findings are listed.
# ruff: noqa: F403, F405, I001
from gematlas.atlas_data.model.schema.keys import *
from gematlas.atlas_data.model.schema.caches import *
from gematlas.atlas_data.model.schema.driver import *
from gematlas.atlas_data.model.schema.topology import *
from gematlas.atlas_data.model.schema.system import *
from gematlas.atlas_data.model.schema.l1 import *
from gematlas.atlas_data.model.schema.l2 import *
from gematlas.atlas_data.model.schema.l2_policy import *
from gematlas.atlas_data.model.schema.constant import *
from gematlas.atlas_data.model.schema.pipelines import *
from gematlas.atlas_data.model.schema.dram import *
from gematlas.atlas_data.model.schema.study import *

CACHES: dict[str, CacheKeys] = {cache.name: cache for cache in (L1_CACHE, L2_CACHE, CONST_L0, CONST_L1, GCC)}
"""The five caches whose sets and policies are probed, by the prefix of their keys."""
