"""A head that has no CPU to offer, and a second node in a network namespace of its own."""

import os
import subprocess
import sys
from pathlib import Path

from isolation import eventually, processes, require_isolation
from on_workers import ODOMETER, assert_stored_once, bring_simulators

import tutelage

require_isolation()
HEAD, SECOND = "10.77.0.1", "10.77.0.2"
RAY = Path(sys.executable).with_name("ray")


def run(line, *before):
    subprocess.run([*before, *line.split()], check=True, cwd="/")


def start_node(address, options, *before):
    small = "--object-store-memory 100000000 --disable-usage-stats"
    run(f"start --node-ip-address {address} {small} {options}", *before, RAY)


def network_of(pid):
    return Path(f"/proc/{pid}/ns/net").stat().st_ino


def test_workers_train_on_the_second_node_and_move_when_it_is_cut_off(here, monkeypatch):
    monkeypatch.setenv("RAY_enable_worker_prestart", "0")
    (project := here / "project").mkdir()
    bring_simulators(project)
    monkeypatch.chdir(project)
    other = subprocess.Popen(["unshare", "--net", "--mount", "sleep", "600"], cwd="/")
    eventually(lambda: processes().get(other.pid, "").startswith("sleep"))
    there = ["nsenter", "--target", str(other.pid), "--net", "--mount"]
    run(f"ip link add near type veth peer name far netns {other.pid}")
    for address, link, before in ((HEAD, "near", []), (SECOND, "far", there)):
        run(f"ip address add {address}/24 dev {link}", *before)
        run(f"ip link set {link} up", *before)
    run("ip link set lo up", *there)
    run(f"mount -t tmpfs empty {project}", *there)  # So the module must be sent.
    start_node(HEAD, "--head --num-cpus 0 --include-dashboard=false")
    start_node(SECOND, f"--address {HEAD}:6379 --num-cpus 2", *there)

    def played_in():
        return {int(file.name.partition("-")[2]) for file in here.glob("network-*")}

    before_the_cut = []

    def cut(line):
        if line["env_steps"] > 200 and not before_the_cut:
            before_the_cut.append(played_in())
            start_node(HEAD, f"--address {HEAD}:6379 --num-cpus 2")
            run("ip link set near down")

    cluster = {"address": f"{HEAD}:6379", "timeout": 8}
    settings = {"cluster": cluster, "env.kwargs.folder": str(here)}
    trained = tutelage.train(ODOMETER, steps=600, settings=settings, callback=cut)
    assert before_the_cut == [{network_of(other.pid)}]
    assert played_in() == {network_of(other.pid), network_of(os.getpid())}
    assert trained.updates > 0 and trained.metrics["workers/restarts"] == 2
    assert assert_stored_once(trained, 600) == 600
    run("ip link set near up")
    eventually(lambda: not any("ray::Host" in line for line in processes().values()))
