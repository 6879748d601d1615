from itertools import count, islice

from outfold.parallel.threads import limit_threads, map_stream


def test_map_stream_keeps_order_and_reads_few_items_ahead():
    items = count()
    with limit_threads(4):
        assert list(islice(map_stream(lambda item: -item, items), 50)) == list(range(0, -50, -1))
    assert 50 < next(items) <= 55
