"""Where a fit's networks train: on this machine's threads, or on a cluster's."""

from dataclasses import dataclass, replace

from thinned._support import distributed
from thinned._support.cluster import Cluster, active_cluster
from thinned._support.threads import thread_count
from thinned.settings import Recipe


@dataclass(frozen=True)
class Cores:
    count: int
    cluster: Cluster | None = None

    @classmethod
    def allowed(cls, n_jobs: int | None, may_use_cluster: bool = True) -> Cores:
        """As in joblib, one job stays on this machine."""
        found = active_cluster() if may_use_cluster and n_jobs != 1 and distributed.n_ranks() == 1 else None
        if found is None or (wanted := n_jobs or found[1] or -1) == 1:
            return cls(thread_count(n_jobs))
        available = sum(found[0].workers().values())
        return cls(min(wanted, available) if wanted > 0 else max(available + 1 + wanted, 1), found[0])

    def n_at_once(self, recipe: Recipe) -> int:
        """How many of its networks can train side by side. PyTorch's state belongs to the whole process."""
        return self.count if self.cluster or recipe.engine == "sparse" else 1

    def divided(self, n_shares: int) -> Cores:
        return replace(self, count=self.count // n_shares)
