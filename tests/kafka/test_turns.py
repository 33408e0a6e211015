"""Real threads, which compute one at a time."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event
from time import sleep

import pytest

from comove.kafka.runtime.turns import Turns
from support.waiting import PATIENCE


def test_threads_are_let_in_one_at_a_time():
    turns, inside = Turns(longest_s=PATIENCE), []

    def company(thread):
        seen = set()
        for _ in turns.each(range(50)):
            inside.append(thread)
            sleep(0.001)
            seen.update(inside)
            inside.remove(thread)
        return seen

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(company, range(4))) == [{0}, {1}, {2}, {3}]


def test_a_thread_that_is_held_up_in_its_turn_holds_up_no_other():
    turns, has_entered = Turns(longest_s=0.01), Event()

    def enter():
        with turns:
            has_entered.set()

    with ThreadPoolExecutor(1) as pool, turns:
        pool.submit(enter)
        assert has_entered.wait(PATIENCE)


def test_endless_work_lets_others_have_a_turn():
    turns, has_entered = Turns(longest_s=10 * PATIENCE), Event()

    def enter():
        with turns:
            has_entered.set()

    with ThreadPoolExecutor(1) as pool:
        for number in turns.each(range(round(1000 * PATIENCE))):
            if not number:
                pool.submit(enter)
            if has_entered.wait(0.001):
                break
        else:
            pytest.fail("the other thread never had a turn")


def test_a_failure_ends_the_turn():
    turns = Turns(longest_s=10 * PATIENCE)
    with pytest.raises(ZeroDivisionError):
        for number in turns.each([0]):
            1 / number
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: list(turns.each("ab"))).result(PATIENCE) == ["a", "b"]
