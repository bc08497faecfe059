"""kwfast is a guest in its host's process."""

import logging
import subprocess
import sys

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import kwfast
from kwfast.pipeline.workers import working
from tests.jobs import QUICK

FORKED_JOB = """
import multiprocessing, sys, kwfast
from tests.jobs import QUICK
train, corpus = kwfast.train, sys.argv[1]
def job():
    try:
        print(train(corpus, QUICK).recipe.name)
    except kwfast.KwfastError as error:
        print(error)
if sys.argv[2] == "used":
    train(corpus, QUICK)
child = multiprocessing.get_context("fork").Process(target=job, daemon=True)
child.start()
child.join(60)
"""


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_overlapping_jobs_give_blas_its_threads_back(tmp_path):
    with threadpool_limits(3, "blas"):
        first, second = working(2, None, False, tmp_path), working(2, None, False, tmp_path)
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        assert blas_threads() == {3}


@pytest.mark.parametrize(("parent", "expected"), [("idle", ["custom"]), ("used", ["custom", '"spawn"'])])
def test_a_job_in_a_forked_child_works_or_is_refused(simulated_corpus, parent, expected):
    command = [sys.executable, "-u", "-c", FORKED_JOB, simulated_corpus, parent]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert any(text in printed for text in expected)


def test_steps_and_convergence_are_logged_and_nothing_is_printed(simulated_corpus, caplog, capsys):
    with caplog.at_level(logging.INFO, "kwfast"):
        kwfast.train(simulated_corpus, QUICK)
    (em,) = (message for message in caplog.messages if message.startswith("EM on"))
    likelihoods = [float(value) for value in em.rpartition(": ")[2].split(", ")]
    assert likelihoods == sorted(likelihoods) and likelihoods[0] < likelihoods[-1]
    assert "Calibrating on 8 speakers" in caplog.messages and capsys.readouterr() == ("", "")
