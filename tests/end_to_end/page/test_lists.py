"""Long lists can be searched and paged, and keep the user's place."""

import pytest
from playwright.sync_api import expect

from tests.end_to_end.page.files import TARGET
from tests.end_to_end.page.steps import check_view, enter_key, follow, press, region, store
from tests.server.models import register, upload
from tests.server.process import wait_until
from tests.server.training import get_job, hard_job, submit

pytestmark = pytest.mark.slow


def test_the_place_in_a_list_outlasts_a_reload_and_a_deletion(page, service):
    ids = [upload(service.http, {"a": [1.5, 2.5, i]}, name=f"batch-{i:02}.csv") for i in range(55)]
    reference = store(service, TARGET, name="batch-reference.csv")
    monitor = {"name": "of-a-batch", "dataset": reference}
    service.http.post("/v1/monitors", json=monitor).raise_for_status()
    enter_key(page)
    follow(page, "Data")
    page.get_by_label("Search datasets").fill("BATCH")
    press(page, "Delete batch-reference.csv")
    expect(page.get_by_role("alert").get_by_role("link")).to_have_text("of-a-batch")
    press(page, "Next")
    expect(page.get_by_text("batch-30.csv")).to_be_visible()

    page.reload()
    press(page, "Preview batch-20.csv")
    expect(region(page, "First rows of batch-20.csv")).to_be_visible()
    check_view(page, "paged")
    press(page, "Delete batch-10.csv")

    expect(page.get_by_text("batch-10.csv was deleted.")).to_be_in_viewport()
    expect(page.get_by_text("batch-09.csv")).to_be_in_viewport()
    expect(page.get_by_text("Page 2")).to_be_visible()
    assert service.http.get(f"/v1/datasets/{ids[10]}").status_code == 404


def test_a_running_job_is_reached_behind_newer_ones_and_from_its_dataset(page, service):
    http = service.http
    body = hard_job(http, 100_000) | {"model": "slow"}
    running = submit(http, body)
    wait_until(lambda: get_job(http, running)["state"] == "running")
    for _ in range(30):
        http.post(f"/v1/jobs/{submit(http, body, model='newer')}/cancel").raise_for_status()
    enter_key(page)

    follow(page, "Jobs")
    expect(region(page, "Jobs").get_by_role("link", name="newer")).to_have_count(25)
    expect(page.get_by_text("Running now:")).to_contain_text("slow")
    page.get_by_label("State").select_option("running")
    expect(region(page, "Jobs").get_by_role("link")).to_have_text(["slow"])

    follow(page, "Data")
    region(page, "Datasets").get_by_role("button", name="Delete").first.click()
    expect(page.get_by_role("alert")).to_be_in_viewport()
    follow(page, "See the job")
    press(page, "Cancel")
    expect(page.get_by_role("alert")).to_have_text("The job was cancelled.")


def test_models_are_searched(page, service):
    for name in ("plant-north", "plant-south"):
        register(service.http, name)
    enter_key(page)
    follow(page, "Models")

    page.get_by_label("Search models").fill("t-s")

    expect(region(page, "Models").get_by_role("link")).to_have_text(["plant-south"])
