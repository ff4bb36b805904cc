"""`crawl --scheduler`, on a real Dask cluster."""

import shutil
import signal

import modelindex
import pytest
from fleets import copy_fleet, rows_below
from modelindex.crawler import cluster
from modelindex.crawler import crawl as crawling
from servers import HOST, dask_cluster, free_ports


@pytest.fixture(scope="module")
def two_workers(tmp_path_factory):
    with dask_cluster(tmp_path_factory.mktemp("dask"), workers=2) as started:
        yield started


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = copy_fleet(tmp_path_factory.mktemp("cluster") / "fleet")
    shutil.make_archive(folder / "packed", "gztar", folder / "paddle")
    return folder


@pytest.fixture
def local_rows(fleet, tmp_path):
    modelindex.crawl(fleet, tmp_path / "local", checksum=True)
    return rows_below(f"{fleet}/", tmp_path / "local")


def test_a_cluster_gives_the_rows_of_a_local_crawl(two_workers, fleet, local_rows, cli):
    cli("crawl", fleet, "--checksum", "--scheduler", two_workers.address.removeprefix("tcp://"))
    assert len(local_rows["artifacts"]) > 60
    assert rows_below(f"{fleet}/") == local_rows
    assert modelindex.crawl(fleet, checksum=True).files_read == 0


def test_a_worker_that_is_killed_costs_nothing(tmp_path, fleet, local_rows, monkeypatch):
    monkeypatch.setattr(crawling, "_shard_size", lambda *_, **__: 16)
    killed_at = []
    with dask_cluster(tmp_path, workers=2) as started:

        def kill_one(done, total):
            if not killed_at:
                started.workers[0].kill()
                killed_at.append(done / total)

        modelindex.crawl(fleet, checksum=True, scheduler=started.address, progress=kill_one)
        assert started.workers[0].wait() == -signal.SIGKILL
    assert killed_at[0] < 0.5
    assert rows_below(f"{fleet}/") == local_rows


def test_a_cluster_without_workers_commits_nothing(tmp_path, fleet, monkeypatch):
    monkeypatch.setattr(cluster, "SECONDS_WITHOUT_WORKERS", 0)
    with dask_cluster(tmp_path, workers=0) as started, pytest.raises(modelindex.UsageError, match="has no workers"):
        modelindex.crawl(fleet, scheduler=started.address)
    assert modelindex.crawl(fleet).crawl_id == 1


def test_a_lost_scheduler_commits_nothing(tmp_path, fleet, monkeypatch):
    monkeypatch.setattr(crawling, "_shard_size", lambda *_, **__: 4)
    with dask_cluster(tmp_path, workers=1) as started, pytest.raises(modelindex.ModelIndexError, match="was lost"):
        modelindex.crawl(fleet, scheduler=started.address, progress=lambda *_: started.scheduler.kill())
    assert modelindex.crawl(fleet).crawl_id == 1


def test_workers_that_lack_the_root_do_not_call_its_models_unreadable(two_workers, place, tmp_path, monkeypatch):
    root, connect = place("mounted/m.pt").parent, cluster.Cluster.__init__
    monkeypatch.setattr(cluster.Cluster, "__init__", lambda *given: shutil.rmtree(root) or connect(*given))
    with pytest.raises(modelindex.UsageError, match="a worker does not see"):
        modelindex.crawl(root, scheduler=two_workers.address)


def test_an_address_with_no_scheduler(fleet, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    place = f"{HOST}:{free_ports(1)[0]}"
    with pytest.raises(modelindex.UsageError, match=f"no Dask scheduler answers at tcp://{place}$"):
        modelindex.crawl(fleet, scheduler=f"tcp://user:password@{place}")
