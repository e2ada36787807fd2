import pytest

from bench.plan import FULL, QUICK
from bench.report import markdown
from bench.report.metrics import metrics, seconds
from bench.report.results import Results, percentile, scenario_of
from bench.report.targets import MET, MISSED, NOT_JUDGED, TARGETS, Target, judge
from bench.scenarios import SCENARIOS

SYNC = "pods.sync_cpu"
HALF_THE_BEST = Target(SYNC, 0.5, ("kopf", "cloudcoil"))


def sync_results(plan=FULL, **samples):
    results = Results(plan)
    for subject, values in samples.items():
        results.versions[subject] = {"Python": "3.14"}
        for value in values:
            results.add("pods", subject, {"sync_cpu": value})
    return results


def test_one_slow_run_does_not_move_the_ratio():
    verdict = judge(HALF_THE_BEST, sync_results(kubeloop=[1, 90, 2], kopf=[8], cloudcoil=[9]))
    assert (verdict.ours, verdict.ratio, verdict.outcome) == (2, 0.25, MET)


def test_the_best_peer_is_the_yardstick():
    verdict = judge(HALF_THE_BEST, sync_results(kubeloop=[3], kopf=[30], cloudcoil=[4]))
    assert (verdict.peer, verdict.ratio, verdict.outcome) == ("cloudcoil", 0.75, MISSED)


@pytest.mark.parametrize(("ours", "outcome"), [(2, MET), (2.001, MISSED)])
def test_a_limit_is_inclusive_and_not_rounded(ours, outcome):
    results = sync_results(kubeloop=[ours], kopf=[4], cloudcoil=[4])
    assert judge(HALF_THE_BEST, results).outcome == outcome


@pytest.mark.parametrize(("share", "outcome"), [(0.0049, MET), (0.005, MISSED)])
def test_a_target_without_peers_bounds_the_figure_itself(share, outcome):
    results = Results(FULL)
    results.add("idle", "kubeloop", {"share": share})
    assert judge(Target("idle.share", 0.005), results).outcome == outcome


def test_kubeloop_can_be_held_against_another_figure_of_its_own():
    results = Results(FULL)
    results.add("pods", "kubeloop", {"growth": 100, "peak_growth": 140})
    verdict = judge(Target("pods.peak_growth", 1.3, ("kubeloop",), "pods.growth"), results)
    assert (verdict.ratio, verdict.outcome) == (1.4, MISSED)


def test_beating_the_peers_that_are_left_is_not_a_verdict():
    results = sync_results(kubeloop=[1], kopf=[30], kubernetes=[30])
    results.missing["cloudcoil"] = "needs Python 3.14"

    assert judge(HALF_THE_BEST, results).outcome == NOT_JUDGED
    text = markdown.render(results)
    assert "not judged: cloudcoil missing" in text
    assert "cloudcoil: **missing**: needs Python 3.14" in text


def test_a_failure_voids_the_earlier_runs_of_that_scenario_only():
    results = sync_results(kubeloop=[1], kopf=[30], cloudcoil=[4])
    results.add("children", "kubeloop", {"cpu": 1})
    results.fail("pods", "kubeloop", "lost an event")

    assert judge(HALF_THE_BEST, results).reason == "kubeloop failed"
    assert results.median("children.cpu", "kubeloop") == 1


def test_a_peer_figure_of_zero_gives_no_ratio():
    results = sync_results(kubeloop=[1], kopf=[0], cloudcoil=[4])
    assert judge(HALF_THE_BEST, results).outcome == NOT_JUDGED


def test_the_report_admits_fewer_repeats():
    assert "| 2.00 s | 8.00 s (1) |" in markdown.render(sync_results(kubeloop=[1, 2, 3], kopf=[8]))


def test_the_report_admits_smaller_sizes():
    assert "verdicts are hints" in markdown.render(sync_results(QUICK, kubeloop=[1]))
    assert "verdicts are hints" not in markdown.render(sync_results(FULL, kubeloop=[1]))


def test_saved_results_load_unchanged(tmp_path):
    results = sync_results(QUICK, kubeloop=[1, 2], kopf=[8])
    results.fail("children", "kopf", "crashed")
    results.save(tmp_path)
    assert Results.load(tmp_path / "results.json") == results


def test_a_percentile_is_the_nearest_rank():
    values = list(range(200, 0, -1))
    assert (percentile(values, 50), percentile(values, 99), percentile([7], 99)) == (100, 198, 7)


@pytest.mark.parametrize(
    ("value", "text"), [(12.34, "12.3 s"), (0.5, "500 ms"), (0.09996, "100 ms"), (2e-6, "2.00 µs")]
)
def test_times_have_three_digits_and_a_unit(value, text):
    assert seconds(value) == text


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.metric)
def test_every_target_names_figures_that_a_run_produces(target):
    peer_metric = target.peer_metric or target.metric
    assert {target.metric, peer_metric} <= metrics(FULL).keys()
    assert set(target.peers) <= set(SCENARIOS[scenario_of(peer_metric)].subjects)
