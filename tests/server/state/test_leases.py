from concurrent.futures import ThreadPoolExecutor

import pytest

from kernelshift_server.jobs import leases, service
from kernelshift_server.jobs.leases import End, Lease, LeaseLost
from kernelshift_server.jobs.tables import Job


@pytest.fixture
def call(database):
    """Run a service function in a transaction of its own."""

    def run(function, *args, **kwargs):
        with database.transaction() as db:
            return function(db, *args, **kwargs)

    return run


@pytest.fixture
def add_job(call, settings):
    return lambda **options: (
        call(service.submit, settings, kind="test", spec={"rows": [1]}, **options).id
    )


@pytest.fixture
def claim(call):
    return lambda seconds=60, runner="a": call(leases.claim, runner=runner, seconds=seconds)


def test_each_job_is_claimed_once_however_many_try(add_job, claim):
    jobs = [add_job() for _ in range(12)]
    assert claim() == Lease(jobs[0], 1)
    with ThreadPoolExecutor(8) as pool:
        claimed = [lease.job_id for lease in pool.map(lambda _: claim(), range(30)) if lease]
    assert sorted(claimed) == jobs[1:]


def test_racing_requests_with_one_key_make_one_job(add_job):
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: add_job(idempotency_key="k"), range(16)))) == 1


def test_an_attempt_that_was_taken_over_can_change_nothing(call, add_job, claim):
    job = add_job()
    old = claim(seconds=-1)
    call(leases.recover)
    new = claim()

    assert not call(leases.renew, old, seconds=60, stage="late", progress=0.5)
    with pytest.raises(LeaseLost):
        call(leases.succeed, old, {"by": "old"})
    for how in ("failed", "crashed", "interrupted"):
        call(leases.record_end, old, End(how, "late"))
    call(leases.succeed, new, {"by": "new"})

    row = call(service.get_job, job)
    assert (row.state, row.result, row.error, row.crashes) == ("succeeded", {"by": "new"}, None, 0)


def test_a_cancelled_job_cannot_succeed_and_keeps_no_rows(call, add_job, claim):
    job = add_job()
    lease = claim()
    call(service.cancel, job)
    with pytest.raises(LeaseLost):
        call(leases.succeed, lease, {})
    assert call(lambda db: db.get(Job, job).spec) == {}
    assert claim() is None


def test_only_lapsed_leases_and_dead_runners_are_recovered(call, add_job, claim):
    renewed, lapsed, orphaned = (add_job() for _ in range(3))
    call(leases.renew, claim(seconds=-1), seconds=60, stage="training", progress=0.1)
    claim(seconds=-1)
    claim(runner="b")

    call(leases.recover)
    assert (claim(), claim()) == (Lease(lapsed, 2), None)
    call(leases.recover, dead_runner="b")
    assert (claim(), claim()) == (Lease(orphaned, 2), None)
    assert call(service.get_job, renewed).attempts == 1


def test_a_postponed_job_lets_later_ones_pass(call, add_job, claim):
    _, later = add_job(), add_job()
    for _ in range(6):  # The delay grows with the attempts.
        call(leases.record_end, claim(), End("interrupted"))
    call(leases.record_end, claim(), End("postponed"))
    assert (claim(), claim()) == (Lease(later, 1), None)


@pytest.mark.parametrize(
    ("how", "limit", "reason"),
    [("crashed", 3, "crashed 3 times. Why."), ("lost", 10, "lost its worker 10 times")],
)
def test_mishaps_end_a_job_at_their_limit(database, call, add_job, claim, how, limit, reason):
    job = add_job()
    for _ in range(limit):
        call(leases.record_end, claim(), End(how, "Why."))
    with database.transaction() as db:
        row = db.get(Job, job)
    assert (row.state, row.attempts) == ("failed", limit)
    assert reason in row.error
