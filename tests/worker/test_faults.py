from tests.worker.faults import FAULTS, endure, plan
from tests.worker.harness import IMPATIENT


def test_a_run_of_faults_loses_nothing_and_repeats_only_after_crashes(kafka, postgres, tmp_path):
    # A broker takes longer to restart than these short sessions last, so only its crash is tried.
    faults = plan([name for name in FAULTS if name != "restart_broker"], 7, seed=1)
    outcome = endure(
        tmp_path, kafka, postgres, 7000, faults, seed=1, batch_size=50, consumer=IMPATIENT
    )
    assert outcome.breaches(batch_size=50) == []
    assert outcome.objects > 200
