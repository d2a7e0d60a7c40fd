from collections import Counter
from itertools import islice
from random import Random
from statistics import fmean

from benchmarks.mixes import MIXES, demands, fleet_of
from benchmarks.packing import NODE_LIST, arrivals, drift_score, main, packing_score
from gpuweave.shared.api.request import GpuRequest
from gpuweave.shared.placement.demand import Demand


def test_arrivals_are_the_whole_list_then_draws_up_to_capacity():
    pods = [Demand(gpu=GpuRequest(share_milli=share)) for share in range(100, 1001, 100)]
    order = arrivals(pods, 50, seed=1)
    assert Counter(order[:10]) == Counter(pods)
    assert 49_000 < sum(pod.gpu.share_milli for pod in order) <= 50_000
    assert order == arrivals(pods, 50, seed=1) != arrivals(pods, 50, seed=2)


def test_pack_fills_a_fleet_tighter_than_best_fit():
    machines = fleet_of(60)
    orders = [arrivals(list(islice(demands(mix, Random(0)), 500)), 330, 0) for mix in MIXES]
    pack, best_fit = (
        fmean(packing_score(machines, order, policy) for order in orders)
        for policy in ("pack", "best-fit")
    )
    assert pack > best_fit + 0.5


def test_pack_beats_best_fit_while_pods_leave_and_the_mix_drifts():
    pack, best_fit = (
        fmean(drift_score(40, 800, policy, seed) for seed in range(3))
        for policy in ("pack", "best-fit")
    )
    assert pack > best_fit + 0.3


def test_the_table_has_our_figures_beside_the_published_ones(tmp_path, capsys):
    (tmp_path / NODE_LIST).write_text("sn,cpu_milli,memory_mib,gpu,model\nn,8000,8000,6,T4")
    pods = "name,cpu_milli,memory_mib,num_gpu,gpu_milli\np,1,1,1,600"
    (tmp_path / "openb_pod_list_default.csv").write_text(pods)
    main(data=tmp_path, seeds=2, lists=("default",))
    out = capsys.readouterr().out
    row = next(line for line in out.splitlines() if "default" in line)
    assert row.replace("│", "").split()[:5] == ["default", "60.00", "60.00", "92.86", "95.23"]
    assert "Weng et al." in out
