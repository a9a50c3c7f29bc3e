import random

from datatrans.model.names import TableName
from datatrans.model.run_table import Placement, Reference, RunTable
from datatrans.scope.order import order_tables


def name(number):
    return TableName("s", str(number))


def order(sizes, pairs):
    tables = [
        RunTable(str(n), Placement(name(n), name(n)), str(n), None, size) for n, size in enumerate(sizes)
    ]
    return order_tables(tables, [], [Reference(name(child), name(parent)) for child, parent in pairs])


def test_a_small_parent_of_a_large_table_goes_before_larger_tables():
    assert [table.key for table in sorted(order([1, 50, 100], [(2, 0), (2, 9)]), key=lambda t: t.rank)] == [
        "0",
        "2",
        "1",
    ]


def test_parents_rank_first_and_only_circles_lose_a_reference():
    for seed in range(200):
        chance = random.Random(seed)
        pairs = {tuple(chance.sample(range(12), 2)) for _ in range(chance.randrange(30))}
        if seed % 2:
            pairs = {tuple(sorted(pair)) for pair in pairs}
        tables = order([chance.randrange(3) for _ in range(12)], pairs)
        kept = {(int(table.key), int(parent)) for table in tables for parent in table.parents}
        assert all(tables[parent].rank < tables[child].rank for child, parent in kept)
        assert kept == pairs if seed % 2 else kept <= pairs


def test_a_chain_of_any_length_is_ordered():
    tables = order([0] * 5000, [(n + 1, n) for n in range(4999)])
    assert tables == sorted(tables, key=lambda table: table.rank)
